"""How --input, --const, --method and --dim meet a method's signature."""

from typing import NamedTuple

import pytest
import torch
from importing import file_check, imported, refusal, save
from oracle import run_tool
from safetensors.torch import save_file
from torch import Tensor, nn


class Pair(NamedTuple):
    low: Tensor
    high: Tensor


class Signatures(nn.Module):
    def forward(self, x, unused, scale: float = 2.0, mask: Tensor | None = None):
        return x * scale if mask is None else x * mask

    @torch.jit.export
    def nested(self, xs: list[Tensor], pair: Pair, batch: dict[str, Tensor]):
        return xs[0] + pair.high + batch["a.b"]

    @torch.jit.export
    def scalars(self, n: int, flag: bool, mode: str, sizes: list[int]):
        return torch.ones(sizes) * n if flag and mode == "a" else torch.ones(1)


class Traced(nn.Module):
    def forward(self, ids, rest):
        return ids + rest[0] + rest[1]


class Summed(nn.Module):
    def forward(self, batch):
        return sum(batch.values())


@pytest.fixture(scope="module")
def scripted():
    return save(Signatures())


@pytest.fixture(scope="module")
def traced():
    inputs = torch.ones(2, 3).long(), (torch.ones(3).half(), torch.ones(1))
    return save(torch.jit.trace(Traced(), inputs))


def test_names_order_and_defaults(scripted):
    ir, _ = imported(
        scripted, "--input a:batch,4 --input b::u8 --default-dtype f64 --dim batch=1..8"
    )
    file_check(
        ir,
        """
        CHECK: kiln.bounds = {batch = array<i64: 1, 8>}, {{.*}}ts.default_dtype = "f64"
        CHECK: @forward(%arg0: !ts.tensor<["batch", 4], f64> {kiln.name = "a", kiln.path = "x"}
        CHECK-SAME: %arg1: !ts.tensor<[], u8> {kiln.name = "b", kiln.path = "unused"}
        CHECK: ts.constant float 2.0
        CHECK: ts.constant none
        """,
    )


def test_spellings_of_shapes_and_dtypes(scripted):
    spellings = ["1x3x224:float32", "[1, 3, 224]:torch.LONG", "(1,3,224,):Half", "1x3xH:fp32"]
    flags = [f"--input=i{i}=xs.{i}:{spelling}" for i, spelling in enumerate(spellings)]
    flags += ["--input=l:max_len", "--input=h:[]", "--input=batch.a.b:1"]
    ir = run_tool("kiln-import", scripted, "--method=nested", *flags).stdout
    file_check(
        ir,
        """
        CHECK: <[1, 3, 224], f32>
        CHECK-SAME: <[1, 3, 224], i64>
        CHECK-SAME: <[1, 3, 224], f16>
        CHECK-SAME: <[1, 3, "H"], f32>
        CHECK-SAME: <["max_len"], f32>
        CHECK-SAME: <[], f32>
        """,
    )


def test_a_tensor_skips_a_scalar_with_a_default(scripted):
    ir, _ = imported(scripted, "--input x:4 --input u:4 --input m:4")
    assert 'kiln.name = "m", kiln.path = "mask"' in ir


def test_nested_arguments_and_several_methods(scripted):
    ir, _ = imported(
        scripted,
        "--method nested --input a:1 --input b:1 --input lo:1 --input hi:1 --input k=batch.a.b:1 "
        "--method scalars --input count: --const flag=True --const mode=a --const sizes=[2,3]",
    )
    file_check(
        ir,
        """
        CHECK: @nested({{.*}}"xs.0"{{.*}}"xs.1"{{.*}}"pair.low"{{.*}}"pair.high"{{.*}}"batch.a.b"
        CHECK: ts.list{{ ?}}[%arg0, %arg1]
        CHECK: ts.tuple (%arg2, %arg3) fields ["low", "high"]
        CHECK: %[[KEY:.*]] = ts.constant str "a.b"
        CHECK: ts.dict (%[[KEY]], %arg4)
        CHECK: @scalars(%arg0: !ts.tensor<[], i64> {kiln.kind = "int", kiln.name = "count"
        CHECK: ts.op "aten::item"(%arg0) {{.*}} -> !ts.int
        """,
    )


def test_recorded_inputs_need_no_flags(traced):
    ir, messages = imported(traced)
    file_check(
        ir,
        """
        CHECK: <[2, 3], i64> {kiln.name = "ids"
        CHECK-SAME: <[3], f16> {kiln.name = "rest.0"
        CHECK-SAME: <[1], f32> {kiln.name = "rest.1"
        """,
    )
    assert not messages


def test_the_user_overrides_the_record_with_a_warning(traced):
    ir, messages = imported(traced, "--input a:n,3 --input b:3:f32 --input c:1,1")
    assert '<["n", 3], i64>' in ir and '<[3], f32> {kiln.name = "b"' in ir
    file_check(
        messages,
        """
        CHECK-NOT: 'a'
        CHECK: warning: input 'b' is given as [3] f32, but the file recorded [3] f16
        CHECK: warning: input 'c' is given as [1, 1], but the file recorded [1] f32
        CHECK: note: the model was traced{{.*}} of n
        """,
    )


def test_only_a_trace_gets_the_note_on_named_sizes(scripted):
    assert (
        "traced" in imported(save(torch.jit.trace(lambda x: -x, torch.ones(2))), "--input x:n")[1]
    )
    assert not imported(scripted, "--input x:n --input unused:n")[1]


def test_names_in_the_wrong_order_get_a_warning(scripted):
    _, messages = imported(scripted, "--input unused:1 --input x:1")
    assert "inputs bind in order, so 'unused' is argument 'x'" in messages


def test_example_inputs_match_by_name(scripted, tmp_path):
    tensors = {"mask": torch.ones(3).bool(), "unused": torch.ones(2), "x": torch.ones(3).double()}
    save_file(tensors | {"label": torch.ones(1)}, tmp_path / "in.safetensors")
    ir, messages = imported(scripted, f"--example-inputs {tmp_path}/in.safetensors")
    file_check(ir, 'CHECK: f64> {kiln.name = "x"{{.*}}"unused"{{.*}}bool> {kiln.name = "mask"')
    assert "'label'" in messages


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "does not record its inputs"),
        ("--input x:1", "too few inputs: nothing is given for 'unused'"),
        ("--input a:1 --input b:1 --input c:1 --input d:1", "too many inputs"),
        ("--input a:1 --input b:1 --const scal=1", "did you mean 'scale'?"),
        ("--input a:1 --input b:1 --const scale=big", "'big' is not a value of type float"),
        ("--input a=x:1 --input b=x:1 --input c:1", "input 'b' cannot bind 'x'"),
        ("--input a:n --input b:1 --dim m=1..2", "no input has a size of that name"),
        ("--method nestd", "did you mean 'nested'?"),
        ("--method nested --input a:1 --input b:1 --input c:1 --input d:1", "batch.KEY"),
        ("--method scalars --input n:2", "argument 'n' has type int"),
        ("--method scalars --input n: --input f:", "--const mode=VALUE"),
        ("--example-inputs missing.safetensors", "missing.safetensors"),
    ],
)
def test_inputs_that_do_not_fit(scripted, flags, message):
    assert message in refusal(scripted, flags)


def test_describe(scripted, traced):
    file_check(
        run_tool("kiln-import", scripted, "--describe").stdout,
        """
        CHECK-DAG: method forward(x: Tensor, unused: Tensor, scale: float = 2.
        CHECK-DAG: --input x:SHAPE:DTYPE --input unused:SHAPE:DTYPE -o model.kiln
        CHECK-DAG: --method scalars --input n::i64 --input flag::bool --const mode=VALUE
        """,
    )
    assert "--input ids:2,3:i64" in run_tool("kiln-import", traced, "--describe").stdout


def test_a_suggested_command_runs_whatever_the_keys_are():
    batch = {"a:0": torch.ones(1), "b=$(c) 'd'": torch.ones(1)}
    path = save(torch.jit.trace(Summed(), (batch,)), "it's here.pt")
    command = run_tool("kiln-import", path, "--describe").stdout.partition("with:\n")[2]
    run_tool("sh", "-c", f"cd {path.parent} && {command}")
    assert '"batch.a:0"' in run_tool("kiln-run", path.with_suffix(".kiln"), "--describe").stdout
