"""What a model takes from Python besides plain tensors, and what its writes to them look like."""

import kiln
import numpy as np
import pytest
import torch
from torch.testing import assert_close
from toy import IDS, X, expected, make_toy, raises

STEP = torch.ones(3)


@pytest.fixture
def model(tmp_path):
    return kiln.load(make_toy(tmp_path))


def test_nested_lists(model):
    ids, x = IDS.tolist(), X.tolist()
    for result, _ in [
        model(ids, x),
        model(x=x, input_ids=tuple(ids)),
        model({"x": x, "ids": ids}),
        model(list(IDS.numpy()), X.numpy().astype(">f4")),
    ]:
        assert_close(torch.from_numpy(result), expected())
    assert_close(model(IDS, x)[0], expected())
    assert model.repeat({"b": [1, 2], "a": [5, 7.5]}, 1).tolist() == [4, 5.5]
    assert model.repeat([5, 7.5], [1, 2], 1).tolist() == [4, 5.5]
    assert_close(model.flip([0.1, 2]), torch.tensor([2, 0.1]).bfloat16())


def test_lists_of_inputs_stay_apart_from_lists_of_elements():
    @torch.jit.script
    def program(rows: list[torch.Tensor], picks: list[int], scale, keep):
        return (rows[0] * picks[0] + rows[1] * picks[1]) * scale * keep

    rows, keep = [torch.tensor([1.0, 2]), torch.tensor([3.0, 4])], torch.tensor([True, False])
    fast = kiln.compile(program, (rows, [1, 1], torch.tensor(1.0), keep))
    assert fast([[1, 2], [3, 4]], [10, 100], 0.5, [1, 0]).tolist() == [155, 0]
    with raises("'keep' holds 2, which does not fit bool"):
        fast(rows, [1, 1], 1, [2, 0])


@pytest.mark.parametrize(
    ("ids", "x", "message"),
    [
        ([1, 2], [[1, 2], [3]], "'x' has lists of different lengths"),
        ([1.5], [[1, 2]], "'ids' holds 1.5, which does not fit i64"),
        ([2**63], [[1, 2]], "'ids' holds 9223372036854775808, which does not fit i64"),
        ([1], [[1, 1e39]], r"'x' holds 1e\+39, which does not fit f32"),
        ([1], [[1, "2"]], "'x' must hold real numbers"),
        ([1], [[1, None]], "'x' must hold real numbers"),
        ([[1]], [[1, 2]], r"'ids' has the wrong shape: expected i64\[rows\], got i64\[1, 1\]"),
        ([1], [1, 2], "'x' has the wrong shape"),
    ],
)
def test_bad_lists(model, ids, x, message):
    with raises(message):
        model(ids, x)


@pytest.mark.parametrize("view", [lambda x: x[:3], lambda x: x[::2], lambda x: x.detach()[3:]])
def test_a_write_invalidates_what_backward_saved(model, view):
    x, weight = torch.zeros(6), torch.ones(6, requires_grad=True)
    loss = (x * weight).sum()
    model.bump(view(x), STEP)
    assert x.sum() == 3 and x._version == 1 and STEP._version == 0
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_call_that_fails_may_have_written():
    def program(x, ids):
        return x.add_(1)[ids]

    x = torch.zeros(3)
    fast = kiln.compile(program, (x.clone(), torch.tensor([0])))
    with raises("index 7"):
        fast(x, torch.tensor([7]))
    assert x._version == 1


@pytest.mark.parametrize("view", [lambda x: x[:3], lambda x: x[::2]])
def test_no_gradient_passes_over_a_write(model, view):
    hidden = torch.ones(6, requires_grad=True) * 2
    model.bump(view(hidden), STEP)
    assert hidden.sum() == 15
    with raises("wrote to a tensor in this graph"):
        hidden.sum().backward()


def test_writes_that_pytorch_refuses_are_refused(model):
    with torch.inference_mode():
        frozen = torch.zeros(6)
    leaf = torch.zeros(3, requires_grad=True)
    for x, message in [
        (leaf, "is a leaf that requires grad"),
        (leaf[:], "is a leaf that requires grad, or a view of one"),
        ((leaf.repeat(2) * 2).chunk(2)[0], "multiple views"),
        (frozen[:3], "is an inference tensor"),
        (torch.zeros(1).expand(3), "is expanded"),
    ]:
        with raises(f"writes to input 'x'.*{message}"):
            model.bump(x, STEP)
        assert not x.any()
        with pytest.raises(RuntimeError):
            x.add_(0)
    with raises("writes to input 'x', which must be a torch tensor or a NumPy array, not list"):
        model.bump([0, 0, 0], STEP)

    with torch.no_grad():
        model.bump(leaf, STEP)
    with torch.inference_mode():
        model.bump(frozen[::2], STEP)
    assert leaf.tolist() == [1, 1, 1] and frozen.tolist() == [1, 0, 1, 0, 1, 0]


def test_a_write_to_a_big_endian_array(model):
    x = np.zeros(3, ">f4")
    model.bump(x, STEP)
    assert x.tolist() == [1, 1, 1]
