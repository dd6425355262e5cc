"""Separate rows get the results that each has alone, however they are batched and padded."""

import kiln
import numpy as np
import pytest
import torch
from kiln._batching import Batcher, Layout
from kiln._sizes import evaluate, names_in
from torch import nn

PAD = {"ids": 0, "mask": 0}


class Pooler(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(10, 4)

    def forward(self, ids, mask):
        states = self.table(ids)
        return {"states": states, "total": (states * mask[..., None]).sum(1), "count": mask.sum(1)}


@pytest.fixture(scope="module")
def pooler():
    module, ids = Pooler().requires_grad_(False), torch.ones(2, 3, dtype=torch.int64)
    sizes = ["ids:batch,seq", "mask:batch,seq"]
    options = {"input": sizes, "dim": {"batch": (2, 4)}, "check_inputs": []}
    return module, kiln.compile(module, (ids, ids.float()), **options)


def row_of(ids):
    return {"ids": ids, "mask": [1] * len(ids)}


def run(model, rows, pad):
    """Also gives the shape of each call's first input."""
    layout = Layout(model.describe(), None, pad)
    batcher, shapes = Batcher(model, layout), []
    call = batcher._call
    batcher._call = lambda **inputs: (
        shapes.append(next(iter(inputs.values())).shape) or call(**inputs)
    )
    return batcher.run(list(map(layout.read, rows))), shapes


@pytest.mark.parametrize("pad", [PAD, {}])
def test_each_row_gets_its_own_result(pooler, pad):
    module, model = pooler
    random = np.random.default_rng(0)
    rows = [row_of(random.integers(10, size=random.integers(1, 9))) for _ in range(40)]
    results, shapes = run(model, rows, pad)
    for row, result in zip(rows, results, strict=True):
        expected = module(torch.tensor(row["ids"])[None], torch.tensor([row["mask"]]).float())
        assert result.keys() == expected.keys()
        for name, tensor in expected.items():
            torch.testing.assert_close(torch.tensor(result[name]), tensor[0])
    assert len(shapes) < 20 and all(2 <= batch <= 4 for batch, _ in shapes)


def test_a_long_row_does_not_pad_the_short_ones(pooler):
    _, shapes = run(pooler[1], [row_of([1] * n) for n in (3, 100, 4, 3)], PAD)
    assert (3, 4) in shapes and (2, 100) in shapes


def test_a_bad_row_fails_alone(pooler):
    results, _ = run(pooler[1], [row_of([1, 2]), row_of([1, 99]), row_of([3, 4])], PAD)
    assert [isinstance(result, kiln.Error) for result in results] == [False, True, False]
    assert "99" in str(results[1])


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"ids": [1]}, "input 'mask' is missing"),
        ({"ids": [1, 2], "mask": [1]}, r"shape \[1\], not \['seq'\], with {'seq': 2}"),
        ({"ids": [[1]], "mask": [1]}, r"shape \[1, 1\]"),
        ({"ids": [1.5], "mask": [1]}, "holds 1.5, which does not fit i64"),
        ({"ids": "text", "mask": [1]}, "must hold real numbers"),
    ],
)
def test_a_row_is_checked(pooler, row, message):
    with pytest.raises(kiln.Error, match=message):
        Layout(pooler[1].describe(), None, PAD).read(row)


@pytest.mark.parametrize(
    ("pad", "message"),
    [({"ids": 0}, "needs a value for 'mask'"), ({"id": 0}, "pad names 'id'")],
)
def test_padding_is_checked(pooler, pad, message):
    with pytest.raises(kiln.Error, match=message):
        Layout(pooler[1].describe(), None, pad)


@pytest.mark.parametrize(
    ("function", "pad", "message"),
    [
        (lambda x: x.mean(1), {"x": 0}, "padding, or the other rows, changed"),
        (lambda x: x.softmax(0), {}, "the other rows changed"),
        (lambda x: x.sum(0), {}, "must start with one named size"),
        (lambda x: x @ x.T, {}, "nowhere else"),
        (lambda x: x[:, x[0] > 1], {}, "cannot cut rows"),
        (lambda x: x.add_(1), {}, "writes to an input"),
    ],
)
def test_a_model_whose_rows_are_not_apart_is_refused(function, pad, message):
    model = kiln.compile(function, torch.randn(2, 3), input=["x:batch,n"], check_inputs=[])
    with pytest.raises(kiln.Error, match=message):
        run(model, [{"x": [1, 2]}, {"x": [3, 4]}, {"x": [1, 2, 3]}], pad)


def test_a_strided_output_is_cut_to_its_row():
    def pool(x):
        return nn.functional.max_pool1d(x[:, None], 2)[:, 0]

    model = kiln.compile(pool, torch.randn(2, 6), input=["x:batch,n"], check_inputs=[])
    results, _ = run(model, [{"x": [1, 2, 4, 3]}, {"x": [1, 2, 4, 3, 5, 6, 7]}], {"x": 0})
    assert [result["output0"].tolist() for result in results] == [[2, 4], [2, 4, 6]]


def test_sizes_are_evaluated():
    size = "@1 = max(n - 2, m.1); -@1*@1 + div(-n, 2) + lt($k, mod(n, 4))"
    assert names_in(size) == {"n", "m.1", "$k"}
    assert evaluate(size, {"n": 7, "m.1": 3, "$k": -1}) == -25 - 4 + 1


def compiled(function, dtype=torch.float32, **options):
    example = torch.ones(2, 4, dtype=dtype)
    return kiln.compile(function, example, input=["x:batch,n"], check_inputs=[], **options)


def test_a_batch_of_zeros_does_not_use_the_check_up():
    model = compiled(lambda x: x.mean(1))
    layout = Layout(model.describe(), None, {"x": 0})
    batcher = Batcher(model, layout)
    batcher.run([layout.read({"x": x}) for x in ([0], [0, 0])])
    with pytest.raises(kiln.Error, match="padding"):
        batcher.run([layout.read({"x": x}) for x in ([4], [1, 2])])


def test_rows_run_alone_once_padding_has_changed_an_integer():
    model = compiled(lambda x: x[:, -1], torch.int64)
    with pytest.warns(UserWarning, match="rows now run alone"):
        results, _ = run(model, [{"x": [5]}, {"x": [6, 7]}], {"x": 0})
    assert [result["output0"] for result in results] == [5, 7]


def test_padding_does_not_let_a_row_through_that_is_too_short():
    model = compiled(lambda x: x.unfold(1, 3, 1).sum((1, 2)) * 0 + x.sum(1), dim={"n": (2, 9)})
    results, _ = run(model, [{"x": [4, 5]}, {"x": [1, 2, 3]}, {"x": [1, 2, 3, 4]}], {"x": 0})
    assert isinstance(results[0], kiln.Error)
    assert [result["output0"] for result in results[1:]] == [6, 10]
    with pytest.raises(kiln.Error, match=r"n=1, outside its bounds 2\.\.9"):
        run(model, [{"x": [4]}], {"x": 0})
