"""A bad index or a zero divisor fails the call, even where its element is never read."""

import pytest
import torch
import torch.nn.functional as F
from oracle import compare, compile_program, record, run_tool
from torch import nn
from toy import raises

X = torch.arange(12.0).reshape(4, 3)
GOOD, BAD = torch.tensor([1, 2]), torch.tensor([1, 7])
PROGRAMS = {
    "index": lambda x, i: x[i][:1],
    "two indices": lambda x, i: x[i - i, i][0],
    "embedding": lambda x, i: F.embedding(i.int(), x)[0].relu(),
    "gather": lambda x, i: (x.gather(0, i[:, None]) + 1)[:1],
    "index_select": lambda x, i: x.index_select(1, i)[:, :1].sum(),
    "take": lambda x, i: x.take(i * 3)[:1],
    "picked again": lambda x, i: x[i][i[:1] - 1],
    "overwritten": lambda x, i: x[i].slice_scatter(x[:1], 0, 1),
    "one_hot": lambda x, i: F.one_hot(i, 3)[0],
    "nll_loss": lambda x, i: F.nll_loss(x[:2], i, reduction="none")[0],
    "strided": lambda x, i: F.conv1d(x[i].T, x[:1, :, None], stride=2),
    "only its shape": lambda x, i: torch.zeros_like(x[i]),
    "empty slice": lambda x, i: x[i][:0],
    "empty rows": lambda x, i: F.embedding(i, x[:, :0]),
    "no rows": lambda x, i: x[:0].index_select(1, i),
    "scatter": lambda x, i: x.scatter(0, i[:, None], 1.0)[:0],
    "index_put": lambda x, i: torch.ones_like(x.index_put((i,), x[0])),
    "floor division": lambda x, i: (5 // (i - 7))[0],
    "remainder": lambda x, i: (i % (i - 7))[:1],
}


class Chosen(nn.Module):
    """Runs one of the programs, so that one compile serves them all."""

    def __init__(self):
        super().__init__()
        self.programs = nn.ModuleList(
            torch.jit.trace(Wrapped(f), (X, GOOD)) for f in PROGRAMS.values()
        )

    def forward(self, x, i, which: int):
        result = x[0]
        for number, program in enumerate(self.programs):
            if number == which:
                result = program(x, i).flatten().float()
        return result


class Wrapped(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x, i):
        return self.function(x, i)


@pytest.fixture(scope="module", params=["cpu", "cuda-sim"])
def compiled(request):
    flags = ["--input=x:4,3", "--input=i:2:i64", "--input=which::i64", f"--target={request.param}"]
    return compile_program(Chosen(), script=True, flags=flags)


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_call_fails_as_in_pytorch(compiled, name):
    program, which = PROGRAMS[name], list(PROGRAMS).index(name)
    with pytest.raises((IndexError, RuntimeError)):
        program(X, BAD)
    with raises(r"index \d+ is out of range for a dimension of size|integer division by zero"):
        compiled(X, BAD, which)
    assert compiled(X, GOOD, which).equal(program(X, GOOD).flatten().float())


def test_what_pytorch_lets_pass():
    def program(x, i, n):
        return x[:, i][:1], (x.long() // n)[:1]

    inputs = X, GOOD, torch.tensor(3)
    compiled = compile_program(program, *inputs, shapes=["rows,3", "n", None])
    compare(compiled, program, X, -GOOD, torch.tensor(-3))
    compare(compiled, program, X, GOOD[:0], torch.tensor(3))
    compare(compiled, program, X[:0], BAD, torch.tensor(0))


@pytest.mark.parametrize(
    "program",
    [
        lambda x, i: x[i].T.reshape(-1) + 1,
        lambda x, i: F.layer_norm(F.embedding(i, x) + x[0], [3])[0],
        lambda x, i: (x[i] @ x.T)[:1],
        lambda x, i: x.index_add(0, i, x[:2])[:1],
        lambda x, i: x[torch.arange(3) + 1][0],
        lambda x, i: x[i.clamp(0, 3)][0],
        lambda x, i: x[x[:, 0].argsort()][0],
        lambda x, i: (i // 2 % -3)[0] + (i.int() // 2)[0],
        lambda x, i: (F.pad(x, (1, 1), "reflect")[:, ::2], i.topk(1).indices),
    ],
)
def test_no_check_is_added_where_none_is_needed(program, tmp_path):
    record(program, (X, GOOD)).save(str(tmp_path / "model.pt"))
    flags = ["--input=x:4,3", "--input=i:2:i64", "--emit=kiln", "-o", tmp_path / "model.mlir"]
    run_tool("kiln-compile", tmp_path / "model.pt", *flags)
    assert "kiln.bind" not in (tmp_path / "model.mlir").read_text()
