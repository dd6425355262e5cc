"""State in a context, and copies of a model in other processes."""

import copy
import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor

import kiln
import pytest
import torch
from oracle import assert_matches, compile_program
from torch import nn
from toy import raises


class History(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(5, 3)
        self.register_buffer("calls", torch.tensor([10]))
        self.seen = torch.ones(1, 3)

    def forward(self, ids):
        self.calls += 1
        self.seen = torch.cat([self.seen, self.table(ids)])
        return self.seen.sum(0), self.calls.clone()

    @torch.jit.export
    def forget(self):
        self.seen = self.seen[-1:]


@pytest.fixture(scope="module")
def compiled():
    module = History()
    flags = ["--method=forward", "--input=ids:n:i64", "--method=forget"]
    return module, compile_program(module, script=True, flags=flags).path


@pytest.fixture
def pair(compiled):
    return copy.deepcopy(compiled[0]), kiln.load(compiled[1], threads=2)


IDS = torch.tensor([4, 0])


def test_state_lasts_grows_and_is_shared_by_methods(pair):
    module, fast = pair
    for ids in [IDS, IDS.repeat(700), IDS[:0]]:
        assert_matches(fast(ids), module(ids), tolerance=1e-3)
    fast.forget(), module.forget()
    assert_matches(fast(IDS), module(IDS))


def test_a_failed_call_changes_no_state(pair):
    module, fast = pair
    fast(IDS), module(IDS)
    with raises(r"^index 5 is out of range[^(]*\(in table[^(]*$"):
        fast(IDS + 1)
    fast.forget(), module.forget()
    assert_matches(fast(IDS), module(IDS))


def test_resetting_and_new_weights_start_afresh(pair):
    module, fast = pair
    fast(IDS)
    fast.reset_state()
    assert_matches(fast(IDS), module(IDS))
    fast.load_state_dict({"calls": torch.tensor([70])}, strict=False)
    assert fast(IDS)[1] == 71


def test_threads_take_turns(pair):
    with ThreadPoolExecutor(4) as pool:
        counts = [int(result[1]) for result in pool.map(pair[1], [IDS] * 200)]
    assert sorted(counts) == list(range(11, 211))


def test_the_description_lists_the_state(pair):
    assert {"name": "seen", "shape": [1, 3], "dtype": "f32"} in pair[1].describe()["state"]


def test_a_pickled_model_has_its_weights_and_the_first_state(pair):
    module, fast = pair
    fast.load_state_dict({"table.weight": module.table.weight.data.normal_()})
    fast(IDS)
    assert_matches(pickle.loads(pickle.dumps(fast))(IDS), module(IDS))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_goes_on_from_its_parents_state(pair):
    fast, forking = pair[1], multiprocessing.get_context("fork")
    fast(IDS)
    results = forking.Queue()
    child = forking.Process(target=lambda: results.put(int(fast(IDS.numpy())[1][0])))
    child.start()
    assert results.get(timeout=30) == 12
    child.join()
    assert fast(IDS)[1] == 12
