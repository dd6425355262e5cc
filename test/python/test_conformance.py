"""A slice of the OpInfo run. `./dev python test/python/conformance` runs all of it."""

import pytest
import torch
from conformance.results import expected_refusals, faults, measure, problems
from conformance.samples import DTYPES, entries, samples_of


def test_a_sample_of_each_entry():
    others = [name for name in DTYPES if name != "f32"]
    cases = [(name, "f32") for name in entries()]
    cases += [(name, others[i % 3]) for i, name in enumerate(list(entries())[::5])]
    records = [record for batch in measure(cases, limit=1) for record in batch]
    assert not problems(records, is_complete=False)
    assert sum(record["matched"] for record in records) > 500


@pytest.mark.parametrize(("via", "first"), [("export", 0), ("core", 2)])
def test_a_sample_of_some_entries_through_export(via, first):
    cases = [(name, "f32") for name in list(entries())[first::4]]
    records = [record for batch in measure(cases, limit=1, via=via) for record in batch]
    assert not faults(records)
    assert sum(record["matched"] for record in records) > 120


def test_a_random_sample_is_no_match():
    ((record,),) = measure([("randn_like", "f32")], limit=2)
    assert (record["random"], record["matched"]) == (2, 0)
    sample = samples_of("randn_like", "f32")[0]
    assert sample.difference([sample.expected[0][None]])


def test_listed_refusals_name_entries():
    assert {name for name, _ in expected_refusals()} <= set(entries())


@pytest.mark.parametrize("name", ["add", "topk"])
def test_a_wrong_result_is_noticed(name):
    sample = max(samples_of(name, "f32"), key=lambda sample: sample.expected[-1].numel())
    *others, last = sample.expected
    assert sample.difference([*others, last]) is None
    assert sample.difference([*others, last + 1])
    assert sample.difference([*others, last.to(torch.float64)])
    assert sample.difference([*others, last[None]])


@pytest.mark.parametrize("name", ["linalg.eigh", "linalg.svd", "svd"])
def test_vectors_are_compared_up_to_their_signs_and_no_further(name):
    sample = next(s for s in samples_of(name, "f32") if s.inputs[0].shape == (5, 5))

    def changed(change):
        return [change(x) if x.dim() == 2 else x for x in sample.expected]

    assert sample.difference(changed(torch.neg)) is None
    assert sample.difference(changed(torch.abs))
    assert sample.difference(changed(lambda x: x.flip(0, 1)))
    assert sample.difference(changed(lambda x: x * 1.01))
