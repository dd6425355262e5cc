"""The comparison helpers must notice every kind of difference."""

import pytest
import torch
from oracle import Case, assert_matches, failures

NAN, INF = float("nan"), float("inf")
ONES = torch.ones(2)


@pytest.mark.parametrize("precision", ["original", "fp16"])
@pytest.mark.parametrize(
    ("actual", "expected"),
    [
        (ONES.double(), ONES),
        (ONES[None], ONES),
        (ONES * 1.01, ONES),
        (ONES * NAN, ONES),
        (ONES, ONES * NAN),
        (ONES * -INF, ONES * INF),
        (ONES, ONES * 0),
        (torch.tensor(2**60 + 1), torch.tensor(2**60)),
        ((ONES,), ONES),
        ({"a": ONES}, {"b": ONES}),
    ],
)
def test_a_difference_fails(actual, expected, precision):
    with pytest.raises(AssertionError):
        assert_matches(actual, expected, precision=precision)


@pytest.mark.parametrize("precision", ["original", "fp16"])
def test_equal_special_values_match(precision):
    special = torch.tensor([NAN, INF, -INF, 1.0])
    assert_matches(special * 1.00001, special, precision=precision)


def shifted(x):
    return x + 1, x.dim()


def differs_when_traced(x):
    return x + 1 if torch.jit.is_tracing() else x + 2


def test_a_shared_compile_names_the_cases_at_fault():
    cases = {
        "traced": Case(torch.add, ONES, ONES),
        "scripted": Case(shifted, ONES, script=True),
        "module": Case(torch.nn.Linear(2, 3), ONES),
        "refused": Case(lambda x: x.to_sparse().to_dense(), ONES),
        "wrong": Case(differs_when_traced, ONES),
    }
    assert set(failures(cases)) == {"refused", "wrong"}
