"""Calls that are cancelled, time out or get a signal, and what they leave behind."""

import copy
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import kiln
import numpy as np
import pytest
import torch
from c_api import CANCELLED, Context
from conftest import BUILD
from oracle import run_tool
from torch import nn
from toy import make_toy, raises

FOREVER = 2**60
# A busy machine may keep a thread waiting for most of this.
SOON = 2.0

library = torch.library.Library("foreign", "DEF")
library.impl(library.define("copy(Tensor x) -> Tensor"), torch.clone, "CompositeExplicitAutograd")


class Slow(nn.Module):
    """Each method takes as long as `steps` says."""

    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(4))

    def forward(self, x, steps: int):
        x[0] = -1.0
        self.total[1] = self.total[1] + 1
        y = x
        for _ in range(steps):
            y = y.cos()
        return y + self.total

    @torch.jit.export
    def no_kernel(self, steps: int):
        value = 1
        for _ in range(steps):
            value = (value * value + 1) % 1000003
        return value

    @torch.jit.export
    def one_kernel(self, steps: int):
        return (torch.arange(steps) % 7).sum()


def compile_slow(path, **options):
    inputs = {"forward": ["x:4", "steps::i64"], "no_kernel": ["steps::i64"]}
    inputs["one_kernel"] = ["steps::i64"]
    flags = [f"--{name}={value}" for name, value in options.items()]
    for method, specs in inputs.items():
        flags += [f"--method={method}", *(f"--input={spec}" for spec in specs)]
    torch.jit.script(Slow()).save(path.with_suffix(".pt"))
    run_tool("kiln-compile", path.with_suffix(".pt"), *flags, "-o", path)
    return path


@pytest.fixture(scope="module")
def slow(tmp_path_factory):
    return compile_slow(tmp_path_factory.mktemp("slow") / "slow.kiln")


def compile_with_kernel(module, inputs, kernel, tmp_path):
    """`kernel`, of test/Plugin/Kernels.c, stands for `foreign::copy`."""
    source, path = tmp_path / "model.pt", tmp_path / "model.kiln"
    torch.jit.script(module).save(source)
    extern = f"--extern=foreign::copy(Tensor x) -> Tensor = {kernel} like x"
    run_tool("kiln-compile", source, *(f"--input={each}" for each in inputs), extern, "-o", path)
    return kiln.load(path, kernels=[BUILD / "lib/libKilnTestKernels.so"])


@contextmanager
def handling(number, handler):
    previous = signal.signal(number, handler)
    try:
        yield
    finally:
        signal.signal(number, previous)


@contextmanager
def ends_within(seconds):
    start = time.monotonic()
    yield
    assert time.monotonic() - start < seconds


@contextmanager
def after(seconds, action):
    timer = threading.Timer(seconds, action)
    timer.start()
    yield
    timer.join()


def check_stops_and_recovers(model, methods, stopping):
    eager, x = Slow(), torch.ones(4)
    torch.testing.assert_close(model(x.clone(), 2), eager(x.clone(), 2))
    for method in methods:
        arguments = (x, FOREVER) if method == "forward" else (2**44,)
        with ends_within(SOON), stopping():
            model.method(method)(*arguments)
    assert x.equal(torch.ones(4))
    torch.testing.assert_close(model(x.clone(), 3), eager(x.clone(), 3))
    assert model.no_kernel(9) == eager.no_kernel(9)
    assert model.one_kernel(1000) == eager.one_kernel(1000)


METHODS = ["forward", "no_kernel", "one_kernel"]


@pytest.mark.parametrize("threads", [1, 2])
def test_timeout(slow, threads):
    model = kiln.load(slow, threads, timeout=0.2)
    check_stops_and_recovers(
        model, METHODS, lambda: pytest.raises(kiln.Timeout, match=r"is 0\.2 s")
    )


def signal_once_in_a_call(number):
    """Sends it once the calling thread has computed for a while, however busy the machine is."""
    clock = time.pthread_getcpuclockid(threading.get_ident())
    due = time.clock_gettime(clock) + 0.05

    def send():
        while time.clock_gettime(clock) < due:
            time.sleep(0.005)
        os.kill(os.getpid(), number)

    threading.Thread(target=send, daemon=True).start()


@contextmanager
def interrupted():
    with after(0.05, lambda: os.kill(os.getpid(), signal.SIGINT)), pytest.raises(KeyboardInterrupt):
        yield


def test_ctrl_c(slow):
    with handling(signal.SIGINT, signal.default_int_handler):
        check_stops_and_recovers(kiln.load(slow), METHODS, interrupted)


class Counter(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, x, y, number):
        x += 1
        y += 1
        self.calls += 1
        return self.calls + torch.ops.foreign.copy(number)


def test_state_and_inputs_agree_after_a_late_ctrl_c(tmp_path, monkeypatch):
    model = compile_with_kernel(Counter(), ["x:2,2", "y:2,2", "number:1"], "interrupt", tmp_path)
    dense, strided, none = torch.zeros(2, 2), torch.zeros(2, 2).t(), torch.zeros(1)
    # The call is too short for the regular look at signals.
    with handling(signal.SIGINT, signal.default_int_handler), pytest.raises(KeyboardInterrupt):
        model(dense, strided, none + int(signal.SIGINT))
    assert model(dense, strided, none) == 1
    assert dense.tolist() == strided.tolist() == [[1, 1], [1, 1]]

    def too_late_to_undo(*_):
        monkeypatch.undo()
        raise KeyboardInterrupt

    monkeypatch.setattr(kiln._writes, "write_back", too_late_to_undo)
    with pytest.raises(KeyboardInterrupt):
        model(dense, strided, none)
    assert model(dense, strided, none) == 3
    assert dense.tolist() == strided.tolist() == [[3, 3], [3, 3]]


def test_large_inputs_agree_with_the_state_too(tmp_path):
    inputs = ["x:200,200", "y:200,200", "number:1"]
    model = compile_with_kernel(Counter(), inputs, "interrupt", tmp_path)
    dense, strided, none = torch.zeros(200, 200), torch.zeros(200, 200).t(), torch.zeros(1)
    with handling(signal.SIGINT, signal.default_int_handler), pytest.raises(KeyboardInterrupt):
        model(dense, strided, none + int(signal.SIGINT))
    calls = model(dense, strided, none)
    assert (dense == calls).all() and (strided == calls).all()


@pytest.mark.parametrize("method", ["no_kernel", "one_kernel"])
def test_a_fork_in_a_handler_fails_the_childs_call(slow, method):
    model, parent, children = kiln.load(slow, timeout=20), os.getpid(), []

    def fork(*_):
        if child := os.fork():
            children.append(child)
            raise KeyboardInterrupt

    status = 1
    try:
        with handling(signal.SIGUSR1, fork), pytest.raises((KeyboardInterrupt, kiln.Error)) as stop:
            signal_once_in_a_call(signal.SIGUSR1)
            model.method(method)(2**44)
        if os.getpid() != parent:
            stop.match("forked in the middle of the call")
            model.reset_state()
            status = int(model.one_kernel(1_000_000) != 2_999_997)
    finally:
        if os.getpid() != parent:
            os._exit(status)
    assert os.waitpid(children[0], 0)[1] == 0


def test_a_handler_that_raises_nothing_lets_the_call_go_on(slow, tmp_path):
    toy, results = kiln.load(make_toy(tmp_path)), []
    with (
        handling(signal.SIGUSR1, lambda *_: results.append(toy([1], [[0.0, 0.0]])[0])),
        after(0.05, lambda: os.kill(os.getpid(), signal.SIGUSR1)),
        raises("timed out"),
    ):
        kiln.load(slow, timeout=0.4).no_kernel(FOREVER)
    assert [result.tolist() for result in results] == [[[16.0, 42.0]]]


def test_timeout_on_the_simulator(tmp_path):
    model = kiln.load(compile_slow(tmp_path / "slow.kiln", target="cuda-sim"), timeout=1.0)
    check_stops_and_recovers(model, ["forward"], lambda: pytest.raises(kiln.Timeout))
    with ends_within(1 + SOON), pytest.raises(kiln.Timeout):
        model.one_kernel(2**32)
    model.trim()
    assert model.one_kernel(100_000) == Slow().one_kernel(100_000)


@pytest.mark.parametrize("method", ["no_kernel", "one_kernel"])
def test_cancel_from_another_thread(slow, method):
    with Context(slow) as context, ThreadPoolExecutor(1) as pool:
        call = pool.submit(context.run, method, np.array(2**44))
        with ends_within(SOON):
            while not call.done():
                time.sleep(0.02)
                context.cancel()
        assert call.result() == (CANCELLED, "the call was cancelled")
        # It does nothing to a later call.
        context.cancel()
        status, [result] = context.run(method, np.array(10))
        assert (status, result) == (0, getattr(Slow(), method)(10))


def test_endless_calls_take_turns_with_short_ones(slow):
    endless = [Context(slow) for _ in range(len(os.sched_getaffinity(0)) + 1)]
    with Context(slow) as short, ThreadPoolExecutor(len(endless)) as pool:
        calls = [pool.submit(each.run, "no_kernel", np.array(FOREVER)) for each in endless]
        try:
            time.sleep(0.1)
            for _ in range(3):
                with ends_within(SOON):
                    assert short.run("one_kernel", np.array(7)) == (0, [21])
        finally:
            while not all(call.done() for call in calls):
                for each in endless:
                    each.cancel()
    assert {call.result()[0] for call in calls} == {CANCELLED}
    for each in endless:
        each.close()


def test_calls_that_wait_for_each_other_in_foreign_code(slow):
    """There are more of them than cores."""
    contexts = [Context(slow) for _ in range(len(os.sched_getaffinity(0)) + 1)]
    everyone, memory = threading.Barrier(len(contexts)), np.zeros(len(contexts), np.int64)

    def call(number):
        def allocate(*_):
            everyone.wait(30)
            return memory[number:].ctypes.data

        with contexts[number] as context:
            context.set_output_allocator(allocate)
            return context.run("no_kernel", np.array(2))

    with ThreadPoolExecutor(len(contexts)) as pool:
        assert list(pool.map(call, range(len(contexts)))) == [(0, [5])] * len(contexts)


class Foreign(nn.Module):
    def forward(self, x):
        return torch.ops.foreign.copy(x)


def test_an_external_kernel_that_blocks_gives_up_its_core(tmp_path):
    """To keep it for a call's first turn would take twice as long as is allowed."""
    model = compile_with_kernel(Foreign(), ["x:1"], "meet", tmp_path)
    callers = 30 * min(len(os.sched_getaffinity(0)), 16)
    inputs = [np.full(1, callers, np.float32)] * callers
    with ends_within(SOON), ThreadPoolExecutor(callers) as pool:
        assert list(pool.map(model, inputs)) == inputs


def test_kiln_run(slow, tmp_path):
    np.save(tmp_path / "steps.npy", np.array(FOREVER))
    command = ["kiln-run", slow, "--method=no_kernel", "--inputs", tmp_path / "steps.npy"]
    done = run_tool(*command, "--outputs", tmp_path / "out.npy", "--timeout", ".05", status=1)
    assert done.stderr == "kiln-run: error: the call timed out: its timeout is 0.05 s\n"
    assert not (tmp_path / "out.npy").exists()
    for bad in ["0", "-1", "nan", "2s", "1,5", ""]:
        refusal = run_tool(*command, f"--timeout={bad}", status=2).stderr
        assert "--timeout takes a positive number of seconds" in refusal


def test_limits_are_checked_and_kept(slow):
    for bad in [0, -1, float("nan"), "2"]:
        with raises("timeout must be a positive number of seconds or None"):
            kiln.load(slow, timeout=bad)
    assert kiln.load(slow, timeout=float("inf")).no_kernel(2) == 5
    model = kiln.compile(torch.jit.script(Slow()), method="no_kernel", input="n::i64", timeout=0.05)
    model.load_state_dict({"total": torch.ones(4)}, strict=False)
    for each in [model, copy.deepcopy(model)]:
        with pytest.raises(TimeoutError):
            each(FOREVER)
