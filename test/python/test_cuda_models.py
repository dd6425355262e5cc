"""Whole models for the GPU: their results in the simulator, and what ptxas makes of them."""

import json
import re
import shutil
import subprocess
import sys
from collections import Counter

import pytest
import timm
import torch
import transformers as hf
from oracle import check, compile_program, run_tool
from test_models import SMALL, masked_lm, padded_batch
from test_random_programs import BATCH, run

from bench.gpu import bundle, models
from bench.networks import TextModel, enliven_batch_norms

SIMULATED = ["--target=cuda-sim"]
PRECISIONS = ["original", "fp16"]
needs_toolkit = pytest.mark.skipif(not shutil.which("ptxas"), reason="needs the CUDA Toolkit")


def test_one_bert_artifact_takes_any_batch_and_length():
    config = hf.BertConfig(**SMALL | {"hidden_size": 48, "num_hidden_layers": 1})
    others = [padded_batch(config, 70)]
    inputs = padded_batch(config, 11, 6)
    options = {"shapes": ["batch,seq"] * 2, "also": others, "precision": "fp16"}
    check(masked_lm(config), *inputs, flags=SIMULATED, **options)


def test_random_programs():
    found = list(run(range(BATCH), "cuda-sim"))
    assert all(kind == "refused" for kind, _ in found), "\n".join(text for _, text in found)
    assert len(found) <= 1


def text_model(config):
    model = hf.AutoModel.from_config(config, add_pooling_layer=False)
    with torch.no_grad():
        for bias in (parameter for parameter in model.parameters() if parameter.dim() == 1):
            bias.add_(torch.randn_like(bias), alpha=0.05)
    return TextModel(model), *padded_batch(config, 128)


def image_model(name):
    model = timm.create_model(name)
    enliven_batch_norms(model, torch.randn(2, 3, 128, 128))
    return model, torch.randn(1, 3, 224, 224)


def bundled(name):
    module, inputs = models.build(name, seed=0)
    return module, *inputs.values()


FULL_SIZE = {
    "two layers of BERT": lambda: text_model(hf.BertConfig(num_hidden_layers=2)),
    "two layers of RoBERTa": lambda: text_model(hf.RobertaConfig(num_hidden_layers=2)),
    "ResNet-18": lambda: image_model("resnet18"),
    "BERT-base": lambda: text_model(hf.BertConfig()),
    "ResNet-50": lambda: image_model("resnet50"),
    "decoder": lambda: bundled("decoder"),
}


@pytest.mark.exhaustive
@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("name", list(FULL_SIZE)[:3])
def test_full_width_in_the_simulator(name, precision):
    check(*FULL_SIZE[name](), precision=precision, flags=SIMULATED)


def assert_good_ptx(program, *inputs, arch, precision):
    flags = ["--emit=ptx", f"--gpu-arch={arch}"]
    path = compile_program(program, *inputs, precision=precision, flags=flags).path
    report = run_tool("ptxas", "-v", "-arch", arch, path, "-o", path.with_suffix(".cubin")).stderr
    kernels = dict(re.findall(r"\.entry (\w+)(.*?)\n}", path.read_text(), re.DOTALL))
    spills = re.findall(r"(\d+) bytes spill stores", report)
    assert len(spills) >= len(kernels) > 0 and set(spills) == {"0"}, report
    assert "Performance Loss" not in report
    products = [text for text in kernels.values() if "cp.async.c" in text]
    on_tensor_cores = ["mma.sync" in text for text in products]
    assert products and any(on_tensor_cores) == (precision != "original")
    assert all(on_tensor_cores) or precision not in ("fp16", "bf16")


@needs_toolkit
@pytest.mark.exhaustive
@pytest.mark.parametrize("arch", ["sm_80", "sm_90", "sm_90a"])
@pytest.mark.parametrize("precision", [*PRECISIONS, "bf16", "int8", "int4"])
@pytest.mark.parametrize("name", list(FULL_SIZE)[3:])
def test_full_models_assemble_without_spills(name, precision, arch):
    assert_good_ptx(*FULL_SIZE[name](), arch=arch, precision=precision)


@needs_toolkit
@pytest.mark.parametrize(
    ("arch", "precision"), [("sm_80", "original"), ("sm_90", "int8"), ("sm_90a", "fp16")]
)
def test_a_bert_layer_assembles_without_spills(arch, precision):
    config = hf.BertConfig(num_hidden_layers=1, vocab_size=SMALL["vocab_size"])
    assert_good_ptx(*text_model(config), arch=arch, precision=precision)


@needs_toolkit
def test_every_function_of_libdevice_links():
    names = "expm1 log log1p log2 log10 sin cos tan asin acos atan sinh cosh asinh acosh atanh erfc"
    unary = [getattr(torch, name) for name in f"{names} lgamma exp erf tanh".split()]
    binary = [torch.pow, torch.atan2, torch.hypot, torch.nextafter, torch.fmod]

    def program(*tensors):
        return [sum(f(x) for f in unary) + sum(f(x, x.flip(0)) for f in binary) for x in tensors]

    compile_program(program, torch.rand(1), torch.rand(1).double(), flags=["--target=cuda"])


def test_the_launches_and_bytes_of_a_bert_layer(monkeypatch, capfd):
    config = hf.BertConfig(num_hidden_layers=2, vocab_size=SMALL["vocab_size"])
    monkeypatch.setenv("KILN_SIM_TRAFFIC", "1")
    check(*text_model(config), precision="fp16", flags=[*SIMULATED, "--gpu-arch=sm_90"])
    launches = re.findall(r"(\w+): (\d+) blocks load (\d+)", capfd.readouterr().err)
    first, second = (i for i, (name, *_) in enumerate(launches) if name.startswith("attention"))
    layer = launches[first:second]
    assert len(layer) == 5
    assert sum(int(loaded) for *_, loaded in layer) <= 50e6
    assert all(int(blocks) >= 120 for name, blocks, _ in layer if name.startswith("matmul"))


def test_a_decoders_layer_has_no_launch_for_its_norms():
    compiled = check(*bundled("decoder-tiny"), precision="fp16", flags=SIMULATED)
    profile = run_tool("kiln-run", compiled.path, "--profile", "--bench=1").stdout
    assert Counter(re.findall(r"(matmul|normalize)_\d+", profile)) == {"matmul": 5}


def test_the_bundle_goes_through_every_step_and_on_after_a_failure(tmp_path):
    folder = tmp_path / "bundle"
    options = ["--target=cuda-sim", "--gpu-arch=sm_90a", "--alternatives=2"]
    bundle.main([str(folder), *options, "--cases", "bert-tiny.fp16"])
    # Its table of words alone has 7.8 MB.
    assert all(path.stat().st_size < 1e6 for path in folder.rglob("*.kiln"))
    (folder / "cases/a-damaged.fp16").mkdir()
    done = subprocess.run([sys.executable, "-I", folder], capture_output=True, text=True)
    assert done.returncode == 1 and done.stdout.startswith("check a-damaged.fp16: FAILED")
    steps = re.findall(r"^(\w+) bert-tiny.fp16: (\w+)", done.stdout, re.MULTILINE)
    assert steps == [
        ("check", "matches"),
        ("tune", "kernels"),
        ("compare", "Kiln"),
        ("sanitize", "left"),
    ]

    results = folder / "results/bert-tiny.fp16.json"
    assert (
        max(len(each["microseconds"]) for each in json.loads(results.read_text())["kernels"]) == 3
    )
    flags = [*options[:2], "--schedules", results]
    check(*bundled("bert-tiny"), precision="fp16", flags=flags)
