"""Times torchvision's scripted detectors, and its presets for images, beside eager PyTorch."""

import argparse
import time
import warnings
from collections.abc import Callable
from statistics import median
from typing import Any

import kiln
import torch
import torchvision
from torch import nn
from torchvision.models import detection

from bench.networks import enliven_batch_norms
from bench.report import table

DETECTORS = {
    "ssdlite": detection.ssdlite320_mobilenet_v3_large,
    "faster-rcnn": detection.fasterrcnn_resnet50_fpn,
    "mask-rcnn": detection.maskrcnn_resnet50_fpn,
    "retinanet": detection.retinanet_resnet50_fpn,
}
IMAGE_SIZES = [(480, 640), (333, 500), (612, 427)]


def image(height: int, width: int) -> torch.Tensor:
    """Noise at several scales, from 0 to 1."""
    scales = [torch.rand(1, 3, side, side) for side in (4, 14, 56)]
    layers = [nn.functional.interpolate(each, (height, width), mode="bilinear") for each in scales]
    return torch.cat(layers).mean(0)


def detector(name: str) -> Any:
    """With random weights that are scaled so that it finds some hundred objects."""
    torch.manual_seed(0)
    model: Any = DETECTORS[name](weights=None, weights_backbone=None).eval()
    pixels = image(320, 320)
    enliven_batch_norms(model.backbone, model.transform([pixels, image(320, 320)])[0].tensors)
    spreads = {"cls_score": 2.0, "cls_logits": 0.6, "bbox_pred": 0.3, "bbox_reg": 0.3}
    if name == "ssdlite":
        heads = {model.head.classification_head: 2.0, model.head.regression_head: 0.5}
        layers = {part[-1]: spread for head, spread in heads.items() for part in head.module_list}
    else:
        named = ((path.rpartition(".")[2], layer) for path, layer in model.named_modules())
        layers = {layer: spreads[last] for last, layer in named if last in spreads}

    def rescale(layer: Any, inputs: Any, output: torch.Tensor) -> Any:
        hooks[layer].remove()
        layer.weight.data *= layers[layer] / output.std()
        return layer(*inputs)

    hooks = {layer: layer.register_forward_hook(rescale) for layer in layers}
    model([pixels])
    return model


def compile_detector(model: nn.Module) -> kiln.Model:
    return kiln.compile(torch.jit.script(model), input="images.0:3,height,width")


def _speed(eager: Callable[[], Any], compiled: Callable[[], Any], rounds: int) -> list[str]:
    def seconds(run: Callable[[], Any]) -> float:
        time.sleep(0.2)  # The other's threads spin for a while.
        times: list[float] = []
        while sum(times) < 0.3:
            start = time.perf_counter()
            run()
            times.append(time.perf_counter() - start)
        return median(times)

    compiled()
    pairs = [(seconds(eager), seconds(compiled)) for _ in range(rounds)]
    milliseconds = [f"{median(column) * 1e3:.1f}" for column in zip(*pairs, strict=True)]
    return [*milliseconds, f"{median(theirs / ours for theirs, ours in pairs):.2f}"]


class Resize(nn.Module):
    def __init__(self, mode: str) -> None:
        super().__init__()
        self.mode = mode

    def forward(self, x: torch.Tensor) -> Any:
        return nn.functional.interpolate(x[None], (232, 412), mode=self.mode, antialias=True)


RESIZES: dict[str, Callable[[], nn.Module]] = {
    "preset": torchvision.models.ResNet50_Weights.DEFAULT.transforms,
    "bilinear": lambda: Resize("bilinear"),
    "bicubic": lambda: Resize("bicubic"),
}


def measure(name: str, rounds: int) -> list[str]:
    if name in DETECTORS:
        model, images = detector(name), [image(*IMAGE_SIZES[0])]
        compiled = compile_detector(model)
        return _speed(lambda: model(images), lambda: compiled(images), rounds)
    program, pixels = RESIZES[name](), (image(1080, 1920) * 255).byte()
    compiled = kiln.compile(torch.jit.script(program), input="image:3,height,width:u8")
    return _speed(lambda: program(pixels), lambda: compiled(pixels), rounds)


def main() -> None:
    names = [*DETECTORS, *RESIZES]
    parser = argparse.ArgumentParser(prog="./dev bench detection", description=__doc__)
    parser.add_argument("names", nargs="*", default=names, help=", ".join(names))
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    if unknown := set(options.names) - set(names):
        parser.error(f"nothing is called {', '.join(unknown)}")
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        rows = [[name, *measure(name, options.rounds)] for name in options.names]
    print(table([["Pipeline", "Eager, ms", "Kiln, ms", "Eager over Kiln"], *rows]))


if __name__ == "__main__":
    main()
