"""An input's size may be a sum or a product of names and numbers."""

import json
import struct

import kiln
import pytest
import torch
from oracle import assert_matches, check, compile_program, record, refuses, run_tool
from safetensors.torch import save_file
from toy import raises


def step(mask, cache, x):
    keys = torch.cat([cache, x], 1)
    return (x @ keys.mT + mask[:, None]).softmax(-1) @ keys, keys


def step_inputs(batch, past, seq):
    return torch.randn(batch, past + seq), torch.randn(batch, past, 4), torch.randn(batch, seq, 4)


STEP_SHAPES = ["batch,past+seq", "batch,past,4", "batch,seq,4"]


def format_of(artifact):
    return struct.unpack_from("<Q", artifact.read_bytes(), 8)[0]


def test_a_decoder_step(tmp_path):
    others = [step_inputs(1, 0, 6), step_inputs(3, 40, 1)]
    options = {"shapes": STEP_SHAPES, "flags": ["--verify", "--dim=seq=1..8"]}
    compiled = check(step, *step_inputs(2, 5, 3), also=others, **options)
    mask, cache, x = step_inputs(2, 5, 3)
    with raises(r"'in0' has size 7 in dimension 1, but past \+ seq is 8 at batch=2, past=5, seq=3"):
        compiled(mask[:, 1:], cache, x)

    description = json.loads(run_tool("kiln-run", compiled.path, "--describe").stdout)
    assert description["inputs"][0]["shape"] == ["batch", "past + seq"]
    save_file({"in0": mask, "in1": cache, "in2": x}, tmp_path / "in.safetensors")
    run_tool("kiln-run", compiled.path, "--inputs", tmp_path / "in.safetensors", "--bench=2")
    compiled.model.save(tmp_path / "again.kiln")
    assert format_of(compiled.path) == format_of(tmp_path / "again.kiln") == 2


def test_other_artifacts_keep_the_first_format():
    assert format_of(compile_program(torch.neg, torch.ones(2), shapes=["n"]).path) == 1


def test_every_spelling():
    lengths = {"2*max_len": 6, "h*w + 1": 11, "(h+1)*(w+2)": 21, "(h * h)": 4, "2*3,": 6, "w+w": 10}
    inputs = [torch.randn(size) for size in [*lengths.values(), (2, 5, 3)]]
    shapes = [*lengths, "h,w,max_len"]
    compiled = check(lambda *xs: torch.cat([x.flatten() for x in xs]), *inputs, shapes=shapes)
    with raises(r"h\*w \+ 1 is 11"):
        compiled(inputs[0], torch.ones(10), *inputs[2:])


def test_a_product_that_overflows_is_refused():
    inputs = torch.ones(8), torch.ones(0, 2)
    compiled = compile_program(lambda x, y: x + y.sum(), *inputs, shapes=["n*n*n", "0,n"])
    with raises(r"n\*n\*n is too large"):
        compiled(torch.ones(0), torch.ones(0, 2**32))


def test_a_name_must_stand_alone_somewhere():
    message = r"past \+ seq uses 'past', which no input has on its own"
    refuses(message, step, *step_inputs(2, 5, 3), shapes=["2,past+seq", "2,n,4", "2,seq,4"])


@pytest.mark.parametrize("stage", ["ts.mlirbc", "core.mlir"])
def test_saved_ir_keeps_the_size(stage, tmp_path):
    record(step, step_inputs(2, 5, 3)).save(str(tmp_path / "step.pt"))
    flags = [f"--input=in{i}:{shape}" for i, shape in enumerate(STEP_SHAPES)]
    tool = ["kiln-import"] if stage.startswith("ts") else ["kiln-compile", "--emit=kiln"]
    run_tool(*tool, tmp_path / "step.pt", *flags, "-o", tmp_path / stage)
    inputs = step_inputs(1, 9, 2)
    assert_matches(kiln.compile(tmp_path / stage)(*inputs), step(*inputs))
    linalg = run_tool("kiln-compile", tmp_path / stage, "--emit=linalg").stdout
    assert "an input's size is not past + seq" in linalg
