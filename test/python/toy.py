"""The hand-written artifact of test/Runtime, which tests the runtime apart from the compiler."""

import pytest
import torch
from oracle import run_tool

UNREAD = 'net.un"read\né'
STATE = {
    "net.table": torch.arange(8.0).reshape(4, 2),
    "net.scale": torch.tensor([1.0, 2.0]),
    "net.gain": torch.tensor([3.0, 4.0]),
    "net.shift": torch.tensor([5.0, 6.0]),
}
IDS = torch.tensor([3, 0, 2])
X = torch.linspace(-1, 1, 6).reshape(3, 2)


def make_toy(folder, *variant):
    path = folder / "toy.kiln"
    run_tool("kiln-make-toy", path, *variant)
    return path


def expected(ids=IDS, x=X, changes=None):
    """The first output of `forward`."""
    state = STATE | (changes or {})
    factor = state["net.scale"] * state["net.gain"] + state["net.shift"]
    return state["net.table"][ids] * factor + x.sin() * 2


def random_state():
    return {name: torch.randn_like(value) for name, value in STATE.items()}


def raises(pattern):
    import kiln

    return pytest.raises(kiln.Error, match=pattern)
