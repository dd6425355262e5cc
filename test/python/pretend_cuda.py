"""Importing this has a torch without CUDA pretend to have it. The memory is still the host's."""

import torch

streams = []
"""The GPUs whose current stream has been asked for."""


class OnGpu(torch.Tensor):
    """Its views and copies are on the same GPU. Each GPU has a class of its own."""

    number = None
    is_cpu, is_cuda = False, True

    @staticmethod
    def of(tensor, number):
        return tensor.as_subclass(_CLASSES[number])

    @property
    def device(self):
        return torch.device("cuda", self.number)

    def get_device(self):
        return self.number

    def cpu(self):
        return self.as_subclass(torch.Tensor).clone()


_CLASSES = [type(f"OnGpu{number}", (OnGpu,), {"number": number}) for number in range(2)]
_empty = torch.empty


def _empty_anywhere(*arguments, device=None, **options):
    if device is None or torch.device(device).type != "cuda":
        return _empty(*arguments, device=device, **options)
    return OnGpu.of(_empty(*arguments, **options), device.index)


torch.empty = _empty_anywhere
torch._C._cuda_getCurrentRawStream = streams.append
