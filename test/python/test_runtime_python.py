"""The Python package, on a hand-written artifact."""

import gc
import multiprocessing
import os
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import kiln
import numpy as np
import pytest
import torch
from oracle import run_tool
from torch.testing import assert_close
from toy import IDS, STATE, UNREAD, X, expected, make_toy, raises, random_state

# Most tests here bind only the parameters that they look at.
pytestmark = pytest.mark.filterwarnings("ignore:no value is given")


@pytest.fixture
def model(tmp_path):
    return kiln.load(make_toy(tmp_path), threads=3)


def test_results_are_nested_and_of_the_inputs_framework(model):
    result, extras = model(IDS, X)
    assert_close(result, expected())
    assert extras == {"count": 3, "nothing": None} and type(extras["count"]) is int
    result, _ = model(IDS.numpy(), X.numpy())
    assert isinstance(result, np.ndarray) and result.flags.writeable
    assert_close(torch.from_numpy(result), expected())
    assert_close(
        model.bump(torch.arange(3.0), torch.ones(3)).copies, [{7: torch.tensor([3.0, 2, 1])}]
    )


@pytest.mark.parametrize("rows", [0, 1, 2, 5000])
def test_named_sizes(model, rows):
    ids, x = torch.randint(4, (rows,)), torch.randn(rows, 2)
    assert_close(model(ids, x)[0], expected(ids, x))
    assert_close(torch.from_numpy(model(ids.numpy(), x.numpy())[0]), expected(ids, x))


def test_ways_to_pass_inputs(model):
    for result, _ in [
        model(x=X, ids=IDS),
        model(IDS, x=X),
        model(input_ids=IDS, x=X, mask=None),
        model((IDS, [None, X])),
        model({"x": X, "ids": IDS}),
        model.forward(IDS, X),
    ]:
        assert_close(result, expected())


def test_dicts_bind_by_key_not_by_order(model):
    a, b = torch.tensor([5.0, 7.0]), torch.tensor([1.0, 2.0])
    for result in [
        model.repeat({"b": b, "a": a}, 2),
        model.repeat(times=np.int8(2), batch={"b": b, "a": a}),
        model.method("repeat")(a, b, torch.tensor(2)),
    ]:
        assert_close(result, (a - b).repeat(2))
    with raises("no input 'c'"):
        model.repeat({"a": a, "c": b}, 2)


def test_awkward_layouts(model):
    misaligned = np.frombuffer(b"\0" + X.numpy().tobytes(), np.float32, offset=1).reshape(3, 2)
    negated = torch.complex(X, -X).conj().imag
    for x in [X.T.contiguous().T, X.clone().requires_grad_(), negated, misaligned]:
        assert_close(model(IDS, x)[0], expected())
    assert_close(model(IDS, X[:1].expand(3, 2))[0], expected(IDS, X[:1]))
    assert_close(model(IDS, X.numpy()[::-1])[0], expected(IDS, X.flip(0)))


def test_bfloat16(model):
    x = torch.randn(5).bfloat16()
    assert_close(model.flip(x), x.flip(0), rtol=0, atol=0)


def test_results_outlive_later_calls_and_the_model(tmp_path):
    model = kiln.load(make_toy(tmp_path))
    first, _ = model(IDS, X)
    model(IDS.flip(0), -X)
    del model
    gc.collect()
    assert_close(first, expected())


def test_writes_to_inputs_are_visible(model):
    for whole in [torch.zeros(6), np.zeros(6, np.float32)]:
        model.bump(whole[:3], torch.ones(3))
        model.bump(whole[::2], torch.ones(3))
        assert whole.tolist() == [2, 1, 2, 0, 1, 0]
    with raises("writes to input 'x', which shares memory with input 'step'"):
        model.bump(whole[:3], whole[2:5])
    with raises("writes to input 'x', which shares memory with input 'step'"):
        model.bump(whole[::2], whole[:3])
    with raises("writes to input 'x', which is read-only"):
        model.bump(np.frombuffer(bytes(12), np.float32), torch.ones(3))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m(IDS.int(), X), r"'ids' has the wrong dtype: expected i64\[rows\], got i32\[3"),
        (lambda m: m(IDS, X[:, :1]), r"'x' has the wrong shape: expected f32\[rows, 2\], got f32"),
        (lambda m: m(IDS[None], X), "'ids' has the wrong shape"),
        (lambda m: m(IDS, X[:2]), "size 'rows' is 3 in input 'ids', but 2 in input 'x'"),
        (lambda m: m(IDS.repeat(2000), X), "is 6000 in input 'ids', outside its bounds 0..5000"),
        (lambda m: m(IDS), r"missing the inputs \['x'\]"),
        (lambda m: m(IDS, X, X), "but got 3"),
        (lambda m: m(IDS, X, ids=IDS), "'ids' was given twice"),
        (lambda m: m(idz=IDS, x=X), "no input 'idz'; did you mean 'ids'"),
        (lambda m: m(IDS, "text"), "'x' must be a torch tensor or a NumPy array, not str"),
        (lambda m: m(IDS, X.to(torch.complex64)), "'x' has the unsupported dtype"),
        (lambda m: m(IDS, X.numpy().astype("u4")), "'x' has the unsupported dtype"),
        (lambda m: m(IDS, X.to("meta")), "'x' is on meta"),
        (lambda m: m(IDS, X.to_sparse()), "'x' is sparse"),
        (lambda m: m.repeat(X[0], X[1], 1.5), "'times' must be int, not float"),
        (lambda m: m.repeat(X[0], X[1], 2**63), "does not fit i64"),
        (lambda m: m.repeat(X[0], X[1], -4), r"cannot repeat -4 times, \{1\}"),
        (lambda m: m.repeat(X[0], X[1], 2**58), "cannot allocate 2305843009213693952 bytes"),
        (lambda m: torch.jit.trace(lambda x: m(IDS, x)[0], X), "cannot be traced"),
        (lambda m: m.method("absent"), "no method 'absent'"),
    ],
)
def test_bad_calls(model, call, message):
    with raises(message):
        call(model)
    assert_close(model(IDS, X)[0], expected())


def test_the_lowest_failing_task_is_reported(model):
    ids = torch.cat([torch.zeros(1600, dtype=torch.long), torch.arange(9, 3409)])
    for _ in range(20):
        with raises(r"^index 9 is outside a table of 4 rows \(in net.embed\)$"):
            model(ids, torch.zeros(5000, 2))


def test_threads_share_a_model_while_its_weights_change(model):
    other = {"net.table": -STATE["net.table"]}

    def work(rows):
        if rows % 10 == 0:
            model.load_state_dict(other if rows % 20 else STATE)
        ids, x = torch.arange(rows) % 4, torch.zeros(rows, 2)
        result, _ = model(ids, x)
        return result.equal(expected(ids, x)) or result.equal(expected(ids, x, other))

    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(work, range(400)))


def test_fork(model):
    ids, x = IDS.numpy(), X.numpy()
    before = model(ids, x)[0]
    child = multiprocessing.get_context("fork").Process(
        target=lambda: np.testing.assert_array_equal(model(ids, x)[0], before), daemon=True
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_methods_and_their_results_can_be_pickled(model):
    result = pickle.loads(pickle.dumps(model.bump))(torch.zeros(3), torch.ones(3))
    assert_close(pickle.loads(pickle.dumps(result)).copies, [{7: torch.ones(3)}])


def test_models_release_their_threads_and_files(tmp_path):
    def held():
        gc.collect()
        return len(os.listdir("/proc/self/fd")), Path("/proc/self/maps").read_text().count(
            "kiln-code"
        )

    path, before = make_toy(tmp_path), held()
    for _ in range(5):
        kiln.load(path, threads=2)(IDS, X)
    assert held() == before


def test_torch_is_not_needed_and_can_be_imported_later(tmp_path):
    script = f"""
import sys
sys.path.insert(0, {str(Path(kiln.__file__).parents[1])!r})
import kiln, numpy as np
model = kiln.load({str(make_toy(tmp_path))!r})
print(model(np.array([1]), np.zeros((1, 2), np.float32))[0].tolist(), "torch" in sys.modules)
import torch
print(model(torch.tensor([1]), torch.zeros(1, 2))[0].tolist())
"""
    assert run_tool(sys.executable, "-c", script).stdout == "[[16.0, 42.0]] False\n[[16.0, 42.0]]\n"


def test_a_daemon_thread_may_be_in_a_call_at_exit(tmp_path):
    script = f"""
import sys, threading, time
sys.path.insert(0, {str(Path(kiln.__file__).parents[1])!r})
import kiln, numpy as np
def serve(model):
    while True:
        model(np.array([1]), np.zeros((1, 2), np.float32))
threading.Thread(target=serve, args=[kiln.load({str(make_toy(tmp_path))!r})], daemon=True).start()
time.sleep(0.05)
"""
    assert run_tool(sys.executable, "-c", script).stderr == ""


def test_a_full_state_dict_is_copied_and_saved(model, tmp_path):
    state = random_state()
    want = expected(changes=state)
    model.load_state_dict(state | {"net.head": state["net.table"], UNREAD: torch.tensor(1)})
    for value in state.values():
        value.zero_()
    assert_close(model(IDS, X)[0], want)
    model.save(tmp_path / "toy.kiln")
    assert_close(kiln.load(tmp_path / "toy.kiln")(IDS, X)[0], want)


@pytest.mark.parametrize("prefix", ["net.", "net"])
def test_any_alias_serves_under_a_prefix(model, prefix):
    table = torch.randn(2, 4).T
    model.load_state_dict({"head": table.numpy()}, prefix=prefix)
    assert_close(model(IDS, X)[0], expected(changes={"net.table": table}))


def test_a_partial_state_dict_uses_the_latest_kept_parameters(model, tmp_path):
    state = random_state()
    model.load_state_dict(state)
    model.save(tmp_path / "new.kiln")
    partial = {"net.scale": torch.randn(2), "net.gain": torch.randn(2)}
    for each in [model, kiln.load(tmp_path / "new.kiln")]:
        each.load_state_dict(partial)
        assert_close(each(IDS, X)[0], expected(changes=state | partial))


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ({"net.shift": torch.ones(2)}, "missing 'net.scale', 'net.gain', which"),
        ({"net.table": torch.ones(2, 4)}, r"wrong shape: expected f32\[4, 2\], got f32\[2, 4\]"),
        ({"net.table": torch.ones(4, 2).int()}, "'net.table' has the wrong dtype"),
        ({"net.tabel": torch.ones(4, 2)}, "named 'net.tabel'; did you mean 'net.table'"),
        ({"table": torch.ones(4, 2)}, "try the prefix 'net.'"),
        ({"net.table": torch.ones(4, 2), "net.head": torch.zeros(4, 2)}, "are tied in the model"),
        ({"net.table": [1, 2]}, "must be a torch tensor"),
        (
            STATE | {"net.table": torch.ones(4, 2), "net.gain": torch.tensor([1, 1e9])},
            "^'net.scale', 'net.gain', 'net.shift': element 1 overflows f16$",
        ),
    ],
)
def test_the_old_weights_work_after_an_error(model, state, message):
    with raises(message):
        model.load_state_dict(state)
    assert_close(model(IDS, X)[0], expected())


def test_saving_without_weights(model, tmp_path):
    model.save(tmp_path / "bare.kiln", weights=False)
    bare, state = kiln.load(tmp_path / "bare.kiln"), random_state()
    with raises("saved without its weights"):
        bare(IDS, X)
    with raises("missing 'net.scale', 'net.gain': the artifact was saved without"):
        bare.load_state_dict({"net.head": state["net.table"]})
    bare.load_state_dict(state)
    assert_close(bare(IDS, X)[0], expected(changes=state))


def test_a_calibrated_model_warns_of_new_weights(tmp_path):
    with pytest.warns(UserWarning, match="calibrated"):
        kiln.load(make_toy(tmp_path, "calibrated")).load_state_dict(STATE)


def test_every_flipped_byte_and_every_truncation_is_refused(tmp_path):
    path = make_toy(tmp_path)
    contents = path.read_bytes()
    with path.open("r+b", buffering=0) as file:
        for offset, byte in enumerate(contents):
            os.pwrite(file.fileno(), bytes([byte ^ 1 << offset % 8]), offset)
            with raises("damaged"):
                kiln.load(path, threads=1)
            os.pwrite(file.fileno(), bytes([byte]), offset)
        for size in range(len(contents) - 1, 7, -37):
            file.truncate(size)
            with raises("truncated"):
                kiln.load(path, threads=1)


def test_odd_paths(tmp_path, model):
    path = tmp_path / os.fsdecode(b"caf\xe9 1.kiln")
    with raises("cannot read .* No such file"):
        kiln.load(path)
    model.save(path)
    assert_close(kiln.load(path)(IDS, X)[0], expected())
    with raises("null character"):
        kiln.load(f"{path}\0.txt")
