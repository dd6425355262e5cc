"""Finds objects in pictures of any size with DETR, from bytes to boxes in one compiled model.

./dev python examples/detect/detect.py photo.jpg    # writes photo.boxes.png
"""

import argparse
from pathlib import Path
from typing import Any

import kiln
import torch
from PIL import Image
from torch import nn
from torch.export import Dim
from torchvision.ops import box_convert, nms
from torchvision.transforms.functional import pil_to_tensor, to_pil_image
from torchvision.utils import draw_bounding_boxes
from transformers import DetrForObjectDetection

LONGER_SIDE = 800


class Detector(nn.Module):
    """Takes `u8` pixels as `[3, height, width]`. Gives boxes in pixels, their labels and scores."""

    def __init__(self, name: str, least_score: float) -> None:
        super().__init__()
        self.model: Any = DetrForObjectDetection.from_pretrained(name)
        self.least_score = least_score
        self.mean = torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1)
        self.deviation = torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1)

    def forward(self, pixels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        _, height, width = pixels.shape
        size = [side * LONGER_SIDE // torch.sym_max(height, width) for side in (height, width)]
        resized = nn.functional.interpolate(pixels[None], size, mode="bilinear", antialias=True)
        found = self.model((resized / 255 - self.mean) / self.deviation)
        # The last class stands for no object.
        scores, labels = found.logits[0].softmax(-1)[:, :-1].max(-1)
        corners = box_convert(found.pred_boxes[0], "cxcywh", "xyxy").unflatten(1, (2, 2))
        boxes = torch.stack([corners[..., 0] * width, corners[..., 1] * height], -1).flatten(1)
        kept = nms(boxes, scores, 0.9)
        kept = kept[scores[kept] > self.least_score]
        return boxes[kept], labels[kept], scores[kept]


def compile_detector(detector: Detector) -> kiln.Model:
    example = torch.zeros(3, 480, 640, dtype=torch.uint8)
    with torch.no_grad():
        return kiln.compile(detector, example, dynamic_shapes=({1: Dim.AUTO, 2: Dim.AUTO},))


def main() -> None:
    parser = argparse.ArgumentParser(description=(__doc__ or "").splitlines()[0])
    parser.add_argument("pictures", nargs="+", type=Path)
    parser.add_argument("--model", default="facebook/detr-resnet-50")
    parser.add_argument("--least-score", type=float, default=0.7)
    options = parser.parse_args()

    detector = Detector(options.model, options.least_score).eval()
    detect = compile_detector(detector)
    for path in options.pictures:
        pixels = pil_to_tensor(Image.open(path).convert("RGB"))
        boxes, labels, scores = detect(pixels)
        names = [detector.model.config.id2label[label] for label in labels.tolist()]
        captions = [f"{name} {score:.2f}" for name, score in zip(names, scores, strict=True)]
        drawn = draw_bounding_boxes(pixels, boxes, captions, width=3) if captions else pixels
        to_pil_image(drawn).save(output := Path(path.stem + ".boxes.png"))
        print(f"{output}: {', '.join(captions) or 'nothing'}")


if __name__ == "__main__":
    main()
