"""How each runtime loads a workload. A loader imports only what its own runtime needs."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from bench.workloads import Workload

Runner = Callable[[], Any]


@dataclass(frozen=True)
class KilnVariant:
    precision: str = "original"
    named_sizes: bool = False
    one_thread: bool = False


KILN_VARIANTS = {
    "kiln": KilnVariant(),
    "kiln-fp16": KilnVariant(precision="fp16"),
    "kiln-bf16": KilnVariant(precision="bf16"),
    "kiln-named": KilnVariant(named_sizes=True),
    "kiln-1-thread": KilnVariant(one_thread=True),
}
PEERS = ["eager", "torchscript", "onnxruntime"]


def peer_settings(peer: str, workload: Workload) -> list[str]:
    """The ways to run a peer, of which the benchmark keeps the fastest."""
    if peer == "onnxruntime":
        return sorted(path.stem for path in workload.folder.glob("*.onnx"))
    layouts = ["contiguous", "channels_last"] if workload.takes_images else ["contiguous"]
    return layouts if peer == "eager" else [*layouts, "optimize_for_inference"]


def _load_kiln(artifact: str, workload: Workload, threads: int) -> Runner:
    import kiln

    model = kiln.load(artifact, threads=threads)
    inputs = list(workload.arrays("inputs").values())
    return lambda: model(*inputs)


def _load_torch(runtime: str, setting: str, workload: Workload, threads: int) -> Runner:
    import torch

    from bench import networks

    warnings.simplefilter("ignore")
    torch.set_num_threads(threads)
    module: Any
    if runtime == "eager":
        module = networks.build(workload).module
    else:
        module = torch.jit.load(workload.folder / "model.pt").eval()
    inputs = [torch.from_numpy(array) for array in workload.arrays("inputs").values()]
    if setting == "channels_last":
        module = module.to(memory_format=torch.channels_last)
        inputs = [tensor.to(memory_format=torch.channels_last) for tensor in inputs]
    if runtime == "torchscript":
        module = torch.jit.freeze(module)
    if setting == "optimize_for_inference":
        module = torch.jit.optimize_for_inference(module)
    return torch.inference_mode()(lambda: module(*inputs))


def _load_onnxruntime(graph: str, workload: Workload, threads: int) -> Runner:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.log_severity_level = 3
    path = workload.folder / f"{graph}.onnx"
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    inputs = workload.arrays("inputs")
    feed = {}
    for wanted in session.get_inputs():
        # The transformer optimizer narrows token ids and masks.
        array = inputs[wanted.name]
        feed[wanted.name] = array.astype("int32") if wanted.type == "tensor(int32)" else array
    return lambda: session.run(None, feed)


def load(runtime: str, setting: str, workload: Workload, threads: int) -> Runner:
    """For Kiln, `setting` is the path of the artifact."""
    if runtime in KILN_VARIANTS:
        return _load_kiln(setting, workload, 1 if KILN_VARIANTS[runtime].one_thread else threads)
    if runtime == "onnxruntime":
        return _load_onnxruntime(setting, workload, threads)
    return _load_torch(runtime, setting, workload, threads)
