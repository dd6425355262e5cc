"""Names, parameters and the default dtype, from the file to the artifact."""

import pytest
import torch
from oracle import assert_matches, check, compare, compile_program
from torch import nn


class Shared(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(300, 64)
        self.head = nn.Linear(64, 300, bias=False)
        self.head.weight = self.embed.weight
        self.twins = nn.ParameterDict({name: torch.ones(64, 256) for name in ("a-b c", "0/(2)")})
        self.register_buffer("unread", torch.zeros(2))

    def forward(self, unused, ids):
        hidden = self.embed(ids)
        return self.head(hidden), *(hidden @ twin for twin in self.twins.values())


def test_names_reach_the_artifact():
    model, inputs = Shared(), (torch.zeros(1), torch.tensor([3, 299]))
    compiled = check(model, *inputs, flags=["--input=spare:1", "--input=token ids:2:i64"])
    description = compiled.model.describe()
    assert [entry["name"] for entry in description["inputs"]] == ["spare", "token ids"]
    names = [{entry["name"], *entry["aliases"]} for entry in description["parameters"]]
    assert {"embed.weight", "head.weight"} in names
    assert set().union(*names) == set(model.state_dict())

    # Equal parameters are stored once, and can still be given different values.
    distinct = model.embed.weight.nbytes + model.twins["0/(2)"].nbytes
    assert compiled.path.stat().st_size < distinct + model.twins["0/(2)"].nbytes
    nn.init.normal_(model.twins["0/(2)"])
    compiled.model.load_state_dict(model.state_dict())
    compare(compiled, model, *inputs)


@pytest.mark.parametrize(("name", "dtype"), [("f64", torch.float64), ("bf16", torch.bfloat16)])
def test_default_dtype(name, dtype):
    def program(i, x):
        factories = torch.ones(2), torch.arange(0.0, 2), torch.full([2], 0.5), torch.tensor([0.1])
        return i * 0.1, i / 3, i.sin(), torch.linspace(0, 1, 3), x + 0.5, factories

    inputs = torch.tensor([1, -4, 7], dtype=torch.int32), torch.ones(2)
    compiled = compile_program(program, *inputs, script=True, flags=[f"--default-dtype={name}"])
    torch.set_default_dtype(dtype)
    try:
        expected = program(*inputs)
    finally:
        torch.set_default_dtype(torch.float32)
    assert_matches(compiled(*inputs), expected)
