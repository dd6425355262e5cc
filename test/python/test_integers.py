"""`--precision int8` and `int4`, against PyTorch in fp32."""

import json
import re

import pytest
import torch
import torch.nn.functional as F
from oracle import Case, assert_matches, check_all, compile_program, refuses, run_tool
from safetensors.torch import save_file
from torch import nn

pytestmark = pytest.mark.usefixtures("no_grad")
randn = torch.randn
# Twice the rounding of one layer with normal operands.
INT8, INT4 = 0.022, 0.14
on_each_target = pytest.mark.parametrize("target", ["cpu", "cuda-sim"])


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def rms_error(actual, expected):
    return float((actual.double() - expected.double()).norm() / expected.double().norm())


def quantized(model, *inputs, precision="int8", **options):
    return compile_program(model, *inputs, precision=precision, **options)


def calibrated(model, folder, *samples, flags=(), **options):
    for number, sample in enumerate(samples):
        save_file({"in0": sample}, folder / f"{number}.safetensors")
        flags = [*flags, f"--calibrate={folder / f'{number}.safetensors'}"]
    return quantized(model, samples[0], flags=flags, **options)


def describe(compiled):
    return json.loads(run_tool("kiln-run", compiled.path, "--describe").stdout)


class Tied(nn.Module):
    def __init__(self, words, width):
        super().__init__()
        self.table = nn.Embedding(words, width)

    def forward(self, ids):
        rows = self.table(ids)
        return rows, F.linear(rows.tanh(), self.table.weight)


class Residual(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.first = nn.Conv2d(width, width, 3, padding=1)
        self.second = nn.Conv2d(width, width, 1)

    def forward(self, x):
        return (x + self.second(self.first(x).relu())).relu()


def convolutional():
    stem = [nn.Conv2d(3, 24, 3, padding=1), nn.ReLU(), nn.MaxPool2d(3, 2, 1)]
    return nn.Sequential(*stem, Residual(24), Residual(24), nn.Conv2d(24, 16, 1, stride=2)).eval()


@on_each_target
def test_layers_of_every_form(target):
    matrix, stack = randn(40, 50), randn(3, 50, 20)
    rows = [(randn(1, 77),), (randn(0, 77),), (randn(300, 77),)]
    cases = {
        "odd": Case(nn.Linear(77, 35), randn(13, 77), shapes=["n,77"], also=rows),
        "one row": Case(nn.Linear(200, 70), randn(1, 200)),
        "large image": Case(nn.Conv1d(16, 16, 2, stride=64), randn(2, 16, 2500)),
        "batched": Case(nn.Linear(192, 16), randn(2, 3, 192)),
        "half": Case(nn.Linear(64, 48).bfloat16(), randn(5, 64).bfloat16()),
        "weights first": Case(lambda x: matrix @ x, randn(2, 50, 7)),
        "a matrix each": Case(lambda x: x @ stack, randn(3, 4, 50)),
        "stem": Case(nn.Conv2d(3, 17, 7, stride=2, padding=3), randn(2, 3, 15, 13)),
        "pointwise": Case(nn.Conv2d(21, 19, 1, stride=2), randn(2, 21, 7, 5)),
        "grouped": Case(nn.Conv2d(24, 18, 3, padding=2, dilation=2, groups=3), randn(1, 24, 6, 7)),
        "grouped pointwise": Case(nn.Conv1d(48, 32, 1, groups=2), randn(2, 48, 9)),
        "3-D": Case(nn.Conv3d(6, 16, 2, padding=1), randn(1, 6, 3, 4, 5)),
        "lookup": Case(nn.Embedding(99, 50), torch.randint(99, (2, 5))),
        "tied": Case(Tied(70, 100), torch.randint(70, (6,))),
    }
    check_all(cases, precision="int8", flags=[f"--target={target}"])
    check_all(cases, precision="int4", flags=[f"--target={target}"])


@pytest.mark.parametrize(
    ("precision", "share", "bound"), [("int8", 0.3, INT8), ("int4", 0.2, INT4)]
)
@on_each_target
def test_weights_are_small_and_stored_once(precision, share, bound, target):
    model, ids = Tied(3000, 256), torch.randint(3000, (9,))
    compiled = quantized(model, ids, precision=precision, flags=[f"--target={target}"])
    assert compiled.path.stat().st_size < share * 4 * model.table.weight.numel()
    assert f"100.0% of the weights are stored in {precision}" in compiled.log
    assert describe(compiled)["precision"] == precision
    for actual, expected in zip(compiled(ids), model(ids), strict=True):
        assert rms_error(actual, expected) < bound


@pytest.mark.parametrize(("precision", "bound"), [("int8", INT8), ("int4", INT4)])
def test_new_weights_are_given_in_fp32(precision, bound):
    first, second = (nn.Sequential(nn.Linear(128, 40)) for _ in range(2))
    x = randn(5, 128)
    compiled = quantized(first, x, precision=precision)
    compiled.model.load_state_dict(second.state_dict())
    assert torch.equal(compiled(x), quantized(second, x, precision=precision)(x))
    assert rms_error(compiled(x), second(x)) < bound


def test_rows_do_not_touch_each_other():
    model, x = nn.Linear(96, 32, bias=False), randn(9, 96)
    compiled = quantized(model, x)
    usual = compiled(x)
    x[0] *= 1e30
    x[1] *= 1e-30
    x[2] = 0
    x[3, 7], x[4, 95], x[5] = torch.nan, -torch.inf, 3e38
    actual, expected = compiled(x), model.double()(x.double())
    assert torch.equal(actual[6:], usual[6:])
    assert rms_error(actual[0], expected[0]) < INT8 and rms_error(actual[1], expected[1]) < INT8
    assert (actual[2] == 0).all()
    assert actual[3:5].isnan().all()
    fits = expected[5].abs() < 3e38
    assert rms_error(actual[5][fits], expected[5][fits]) < INT8


@pytest.mark.parametrize("outlier", ["activations", "weights", "balanced", "one weight"])
def test_outliers(outlier):
    model, x = nn.Linear(256, 64, bias=False), randn(16, 256)
    if outlier == "one weight":
        model.weight[3, 5] = 1e4
    else:
        x[:, 5::50] *= {"activations": 100, "weights": 1e-3, "balanced": 1e3}[outlier]
        model.weight[:, 5::50] *= {"activations": 1, "weights": 1e3, "balanced": 1e-3}[outlier]
    actual, expected = quantized(model, x)(x), model(x)
    assert max(map(rms_error, actual.T, expected.T)) < 2 * INT8


def test_a_weight_that_is_not_finite_spoils_only_its_own_results():
    model, x = nn.Linear(64, 32), randn(4, 64)
    model.weight[0, 5], model.weight[1, 9] = torch.inf, torch.nan
    actual = quantized(model, x)(x)
    assert actual[:, :2].isnan().all() and rms_error(actual[:, 2:], model(x)[:, 2:]) < INT8


@pytest.mark.parametrize("precision", ["int8", "int4"])
def test_tables_of_masks_stay_exact(precision):
    class Masks(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("halves", torch.full([80, 80], 0.5).tril())
            self.bias = nn.Parameter(torch.full([80, 80], -torch.inf).triu(1) + 0.5)
            self.ones = nn.Parameter(torch.ones(80, 80).tril())
            self.sparse = nn.Parameter(randn(80, 80).relu() ** 9)

        def forward(self, i):
            return self.halves[i], self.bias[i], self.ones[i], self.sparse[i] == 0

    model, rows = Masks(), torch.arange(80)
    assert_matches(quantized(model, rows, precision=precision)(rows), model(rows), tolerance=0)


@pytest.mark.parametrize(("precision", "bound"), [("int8", INT8), ("int4", INT4)])
def test_no_sum_wraps_at_any_depth(precision, bound):
    """A row times itself has no terms that cancel, however it is rotated."""
    depth = 300_001
    model = nn.Linear(depth, 2, bias=False)
    model.weight.copy_(torch.stack([torch.ones(depth), randn(depth).sign()]))
    x = torch.cat([model.weight, -model.weight])
    assert rms_error(quantized(model, x, precision=precision)(x), model(x)) < bound


def test_calibrated_convolutions_pass_bytes(tmp_path):
    model, x = convolutional(), randn(4, 3, 18, 14)
    compiled = calibrated(model, tmp_path, x, 0.5 * x[:1], shapes=["n,3,18,14"])
    assert "the samples gave ranges to 6 convolutions" in compiled.log
    assert rms_error(compiled(x), model(x)) < INT8
    flags = ["--precision=int8", f"--calibrate={tmp_path / '0.safetensors'}", "--cpu=znver4"]
    source = [compiled.path.with_suffix(".pt"), "--input=in0:4,3,18,14"]
    run_tool("kiln-compile", *source, *flags, "--emit=exec", "-o", tmp_path / "m.mlir")
    results = re.findall(r"dispatch @matmul.*-> (.*)", (tmp_path / "m.mlir").read_text())
    assert len(results) == 6 and all(
        re.fullmatch("tensor<.*xui8>.*", each) for each in results[1:5]
    )

    usual = compiled(x)
    x[1, 2, 3, 4] = torch.nan
    assert compiled(x)[1].isnan().all()
    assert torch.equal(compiled(x)[[0, 2, 3]], usual[[0, 2, 3]])


def test_what_is_added_to_calibrated_convolutions_is_not_rounded(tmp_path):
    class Offset(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.second = nn.Conv1d(16, 16, 1), nn.Conv1d(16, 16, 1)
            self.first.bias.add_(1000)

        def forward(self, x):
            return self.first(x) + self.second(x)

    model, x = Offset(), randn(1, 16, 50)
    assert (calibrated(model, tmp_path, x)(x) - model(x)).abs().max() < 0.05


def test_a_nan_that_arises_between_calibrated_convolutions_shows(tmp_path):
    class Root(nn.Module):
        def forward(self, x):
            return (x + 9).sqrt()

    model, x = nn.Sequential(nn.Conv1d(16, 16, 1), Root(), nn.Conv1d(16, 16, 1)), randn(1, 16, 50)
    compiled = calibrated(model, tmp_path, x)
    with pytest.warns(UserWarning, match="calibrated"):
        compiled.model.load_state_dict(model.state_dict() | {"0.bias": torch.full([16], -20.0)})
    assert compiled(x).isnan().all()


def test_without_samples_each_image_has_its_own_scales():
    model, x = convolutional(), randn(3, 3, 18, 14)
    compiled = quantized(model, x)
    usual = compiled(x)
    assert rms_error(usual, model(x)) < INT8
    x[0] *= 1e6
    x[1, 0, 0, 0] = torch.nan
    assert rms_error(compiled(x)[0], model(x)[0]) < 2 * INT8
    assert compiled(x)[1].isnan().any() and torch.equal(compiled(x)[2], usual[2])


@pytest.mark.parametrize("flag", ["--max-error", "--max-rms-error"])
def test_a_bound_keeps_the_worst_layers_in_fp32(flag, tmp_path):
    class Loud(nn.Module):
        def __init__(self):
            super().__init__()
            self.loud, self.quiet = nn.Linear(64, 64), nn.Conv1d(16, 16, 1)

        def forward(self, x):
            return self.loud(x) + 0.01 * self.quiet(x)

    model, x = Loud(), randn(2, 16, 64)
    compiled = calibrated(model, tmp_path, x, flags=[flag, "0.001"])
    assert "kept in fp32: loud: the most error" in compiled.log
    assert "calibration kept 1 of 2 ops" in compiled.log
    assert rms_error(compiled(x), model(x)) < 0.001


def test_overrides_and_verifying():
    model, x = nn.Sequential(nn.Linear(64, 64), nn.Linear(64, 64)), randn(4, 64)
    log = quantized(model, x, flags=["--fp32-modules=1", "--verify"]).log
    assert "50.0% of matmul and convolution FLOPs read int8 weights" in log
    assert "kept in fp32: 1: as asked" in log and "verified against LibTorch" in log
    exact = quantized(model, x, flags=["--fp32-ops=matmul"])
    assert rms_error(exact(x), model(x)) < 1e-6
    flags = ["--verify", "--max-rms-error=1e-4"]
    refuses("more than 0.0001", model, x, precision="int8", flags=flags)


@pytest.mark.parametrize(
    ("cpu", "precision", "needed"),
    [
        ("znver4", "original", []),
        ("znver4", "bf16", ["avx512bf16"]),
        ("znver4", "int8", ["avx512vnni"]),
        ("cascadelake", "bf16", []),
        ("alderlake", "int4", ["avxvnni"]),
        ("skylake-avx512", "int8", []),
    ],
)
def test_an_artifact_needs_only_the_instructions_that_it_uses(cpu, precision, needed):
    flags = [f"--cpu={cpu}"]
    compiled = quantized(nn.Linear(64, 64), randn(4, 64), precision=precision, flags=flags)
    features = describe(compiled)["target"]["cpu_features"]
    assert [name for name in features if re.search("vnni|bf16", name)] == needed


@on_each_target
def test_products_of_bytes(target):
    left, right = (torch.randint(-128, 128, s, dtype=torch.int8) for s in ([19, 35], [35, 21]))
    rows = [(left[:1], right), (left[:0], right)]
    case = Case(torch._int_mm, left, right, shapes=["n,35", None], also=rows)
    check_all({"_int_mm": case}, flags=[f"--target={target}"])


def test_methods_share_their_weights(tmp_path):
    class Two(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = nn.Linear(512, 512)

        def forward(self, x):
            return self.layer(x)

        @torch.jit.export
        def twice(self, x):
            return self.layer(self.layer(x))

    model, x = Two(), randn(3, 512)
    flags = ["--method=forward", "--input=x:3,512", "--method=twice", "--input=x:3,512"]
    compiled = quantized(model, x, script=True, flags=flags)
    assert compiled.path.stat().st_size < 0.35 * 4 * 512 * 512
    assert rms_error(compiled.model.twice(x), model.twice(x)) < INT8
