"""torchvision's operators and detectors, and resizing bytes."""

import itertools

import exporting
import pytest
import torch
import torch.nn.functional as F
from oracle import Case, as_tests, assert_matches, check, compile_program
from torch import nn
from torchvision import ops
from torchvision.models.detection import MaskRCNN
from torchvision.models.detection.anchor_utils import AnchorGenerator

from bench import detection
from examples.detect.detect import Detector, compile_detector

pytestmark = [pytest.mark.usefixtures("no_grad"), pytest.mark.filterwarnings("ignore:.*Detections")]
torch.manual_seed(0)


def boxes(count, extent=40.0):
    corners = torch.rand(count, 2) * extent - 4
    return torch.cat([corners, corners + torch.rand(count, 2) * extent * 0.7], 1)


def regions(count):
    return torch.cat([torch.randint(2, (count, 1)).float(), boxes(count)], 1)


def pooling(function, *options):
    def inputs(count, height):
        return torch.randn(2, 72, height, 10), regions(count)

    return Case(
        lambda x, rois: function(x, rois, (2, 3), 0.25, *options),
        *inputs(9, 9),
        shapes=["2,72,height,10", "regions,5"],
        also=[inputs(0, 4), inputs(20, 1)],
    )


def deforming(groups, offset_groups, masked, **options):
    weight, bias = torch.randn(6, 4 // groups, 2, 3), torch.randn(6)
    size = F.conv2d(torch.ones(2, 4, 6, 7), weight, groups=groups, **options).shape[2:]
    return Case(
        lambda x, shifts, gates, weight, bias: ops.deform_conv2d(
            x, shifts, weight, bias if masked else None, mask=gates if masked else None, **options
        ),
        torch.randn(2, 4, 6, 7),
        torch.randn(2, 12 * offset_groups, *size) * 3,
        torch.rand(2, 6 * offset_groups, *size),
        weight,
        bias,
    )


def scored(count):
    return boxes(count), torch.randn(count).round(decimals=1), torch.randint(3, (count,))


OPERATORS = {
    "nms": Case(
        lambda boxes, scores, _: ops.nms(boxes, scores, 0.3),
        *scored(200),
        shapes=["n,4", "n", "n"],
        also=[scored(0), scored(1)],
    ),
    "nms at the threshold": Case(
        lambda boxes, scores: [ops.nms(boxes, scores, limit) for limit in (0.1, 0.100000002)],
        torch.tensor([[0.0, 0, 10, 1], [0, 0, 1, 1], [3, 3, 3, 3], [3, 3, 3, 3]]),
        torch.tensor([2.0, 1, 0, 0]),
    ),
    "nms in f64": Case(lambda x, y, _: ops.nms(x.double(), y.double(), 0.5), *scored(30)),
    "roi_align": pooling(ops.roi_align, 2),
    "roi_align, adaptive and aligned": pooling(ops.roi_align, -1, True),
    "roi_pool": pooling(ops.roi_pool),
    "ps_roi_align": pooling(ops.ps_roi_align, 2),
    "ps_roi_align, adaptive": pooling(ops.ps_roi_align, -1),
    "ps_roi_pool": pooling(ops.ps_roi_pool),
    "deform_conv2d": deforming(1, 1, False),
    "deform_conv2d in groups": deforming(2, 4, True, stride=(2, 1), padding=(1, 2), dilation=2),
}
test_operators = as_tests(OPERATORS)
test_operators_on_a_gpu = as_tests(OPERATORS, flags=["--target=cuda-sim"])


def resizing(mode, antialias, align_corners, **target):
    def inputs(height, width):
        return (torch.randint(256, (2, 3, height, width), dtype=torch.uint8),)

    return Case(
        lambda x: F.interpolate(
            x, mode=mode, antialias=antialias, align_corners=align_corners, **target
        ),
        *inputs(101, 75),
        shapes=["2,3,h,w"],
        also=[inputs(9, 40), inputs(3, 2)],
    )


test_bytes_are_resized_exactly = as_tests(
    {
        f"{options} to {target}": resizing(*options, **target)
        for i, options in enumerate(
            itertools.product(["bilinear", "bicubic"], [False, True], [False, True])
        )
        for target in [{"scale_factor": (0.7, 2.3)} if i % 3 == 0 else {"size": (17, 40)}]
    }
)


def detect(features, rois, scores):
    kept = ops.nms(rois[:, 1:], scores, 0.5)
    return kept, ops.roi_align(features, rois[kept], 2, 0.25)


def test_verify_uses_torchvision():
    inputs = torch.randn(2, 3, 8, 8), regions(6), torch.randn(6)

    def program(features, rois, scores):
        return detect(features, F.pad(rois[:, 1:] * 9, (1, 0)), scores)

    assert "verified" in check(program, *inputs, flags=["--verify"]).log
    assert "verified" in exporting.check(program, *inputs, flags=["--verify"]).log


def assert_same_objects(found, expected):
    """In any order, as scores can be nearer than rounding. That may also decide the last few."""
    assert found.keys() == expected.keys()
    assert len(found["scores"]) == len(expected["scores"]) > 20
    distances = torch.cdist(expected["boxes"], found["boxes"], p=float("inf"))
    distances += (expected["labels"][:, None] != found["labels"]) * 1e3
    nearest, partners = distances.min(1)
    is_found = nearest < 0.1
    assert is_found.float().mean() >= 0.97
    assert (found["scores"][partners] - expected["scores"])[is_found].abs().max() < 1e-3
    if "masks" in found:
        errors = (found["masks"][partners] - expected["masks"])[is_found].abs().flatten(1).amax(1)
        # A mask is pasted at its box's whole pixels.
        assert (errors < 1e-2).float().mean() >= 0.97


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", detection.DETECTORS)
def test_detectors_as_torchvision_ships_them(name):
    model = torch.jit.script(detection.detector(name))
    compiled = detection.compile_detector(model)
    for size in detection.IMAGE_SIZES:
        images = [detection.image(*size)]
        assert_same_objects(compiled(images)[1][0], model(images)[1][0])


def test_a_small_detector():
    backbone = nn.Conv2d(3, 8, 8, 8)
    backbone.out_channels = 8
    model = MaskRCNN(
        backbone,
        3,
        min_size=64,
        max_size=96,
        rpn_anchor_generator=AnchorGenerator(((8, 24),), ((1.0,),)),
        box_roi_pool=ops.MultiScaleRoIAlign(["0"], 3, 2),
        mask_roi_pool=ops.MultiScaleRoIAlign(["0"], 2, 2),
    ).eval()
    model.roi_heads.box_predictor.cls_score.weight *= 100
    model = torch.jit.script(model)
    first, second = [detection.image(50, 70)], [detection.image(90, 41)]
    compiled = compile_program(model, first, script=True, shapes=["3,h,w"])
    for images in (first, second):
        assert_same_objects(compiled(images)[1][0], model(images)[1][0])


@pytest.mark.pretrained
def test_the_example_finds_what_pytorch_does():
    detector = Detector("facebook/detr-resnet-50", least_score=0.01).eval()
    compiled = compile_detector(detector)
    for size in ((300, 451), (500, 200)):
        pixels = (detection.image(*size) * 255).byte()
        (boxes, labels, scores), expected = compiled(pixels), detector(pixels)
        assert len(boxes) > 0
        assert_matches(
            (boxes / 500, labels, scores), (expected[0] / 500, *expected[1:]), tolerance=1e-3
        )
