"""Many callers and models in one process: its threads, and its memory."""

import itertools
import json
import os
import re
import runpy
import sys
from pathlib import Path

import kiln
import numpy as np
import pytest
import torch
from c_api import OUT_OF_MEMORY, RUN_FAILED, Context
from oracle import run_tool
from torch import nn
from toy import raises

MEGABYTE = 1 << 20
WIDTH = 1024
# The rows that make an arena of 64 MB.
LARGE = 64 * MEGABYTE // (4 * WIDTH)


class Wide(nn.Module):
    """Its working memory is far larger than its input and output."""

    def __init__(self):
        super().__init__()
        self.up = nn.Linear(4, WIDTH)

    def forward(self, x):
        return self.up(x).softmax(0).sum(1)


class Growing(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("log", torch.zeros(0, 4))

    def forward(self, x, times: int):
        for _ in range(times):
            self.log = torch.cat([self.log, x])
        return self.log.sum(0)


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    path = tmp_path_factory.mktemp("wide") / "wide.kiln"
    kiln.compile(Wide(), torch.ones(3, 4), input="x:rows,4", check_inputs=[]).save(path)
    return path


def rows(count):
    return np.ones((count, 4), np.float32)


def in_new_process(path, script):
    """Gives what the script prints as JSON."""
    preamble = f"""
import json, os, sys, threading, time
sys.path[:0] = {[str(Path(kiln.__file__).parents[1]), str(Path(__file__).parent)]!r}
import c_api, kiln, numpy as np
path, LARGE = {os.fsencode(path)!r}, {LARGE}
def rows(count):
    return np.ones((count, 4), np.float32)
def resident():
    return int(open('/proc/self/statm').read().split()[1]) * os.sysconf('SC_PAGE_SIZE') >> 20
def threads(prefix='kiln-'):
    def name(task):
        try:
            return open(f'/proc/self/task/{{task}}/comm').read()
        except OSError:
            return ''
    return sum(name(task).startswith(prefix) for task in os.listdir('/proc/self/task'))
def wait_until(condition, meanwhile=lambda: None):
    end = time.monotonic() + 30
    while not condition() and time.monotonic() < end:
        meanwhile()
        time.sleep(0.02)
def say(*values):
    print(json.dumps(values))
"""
    return json.loads(run_tool(sys.executable, "-c", preamble + script).stdout)


def test_the_memory_limit_does_not_depend_on_earlier_calls(wide):
    kiln.load(wide)(rows(LARGE))
    model = kiln.load(wide, memory_limit=32 * MEGABYTE)
    with raises(
        r"^the call needs at least \d{8,} bytes of memory, and its memory limit is 33554432$"
    ):
        model(rows(LARGE))
    np.testing.assert_allclose(model(rows(8)), WIDTH / 8, rtol=1e-5)
    with raises("memory_limit must be a positive number of bytes or None, not '1G'"):
        kiln.load(wide, memory_limit="1G")


def test_memory_is_refused_before_it_is_taken(wide):
    script = """
context = c_api.Context(path)
context.set_memory_limit(32 << 20)
before = int(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])
status, message = context.run('forward', rows(4 * LARGE))
say(status, int(open('/proc/self/status').read().split('VmHWM:')[1].split()[0]) - before >> 10)
"""
    status, growth = in_new_process(wide, script)
    assert status == OUT_OF_MEMORY and growth < 8


@pytest.mark.parametrize("target", ["cpu", "cuda-sim"])
def test_the_limit_stops_a_growing_state_and_leaves_it(target):
    x = torch.ones(1024, 4)
    script = torch.jit.script(Growing())
    model = kiln.compile(script, (x, 1), memory_limit=MEGABYTE, target=target)
    assert model(x, 2).tolist() == [2048] * 4
    with raises("its memory limit is 1048576"):
        model(x, 2**60)
    model.trim()
    assert model(x, 1).tolist() == [3072] * 4


def test_kiln_run_takes_a_limit_as_people_write_it(wide, tmp_path):
    np.save(tmp_path / "x.npy", rows(LARGE))
    command = ["kiln-run", wide, "--inputs", tmp_path / "x.npy", "--memory-limit"]
    for limit in ["2097152", "2048k", "2M", "2mb", "2MiB"]:
        assert run_tool(*command, limit, status=1).stderr.endswith("memory limit is 2097152\n")
    run_tool(*command, "1G")
    for bad in ["0", "-1", "1.5G", "G", "2X", "99999999999T"]:
        assert "takes a positive whole number of bytes" in run_tool(*command, bad, status=2).stderr


def test_trim_gives_back_memory_and_threads(wide):
    script = """
model = kiln.load(path)
model(rows(1))
before = resident()
model(rows(LARGE))
held = resident()
model.trim()
say(held - before, resident() - before, threads(), model(rows(2)).tolist())
"""
    held, left, threads, result = in_new_process(wide, script)
    assert held >= 60 and left <= 2 and threads == 0
    assert result == pytest.approx([WIDTH / 2] * 2)


class Outputs(nn.Module):
    def forward(self, n: int):
        return torch.arange(n).float()

    @torch.jit.export
    def second(self, n: int):
        return torch.ones(1), torch.arange(n).float()

    @torch.jit.export
    def failing(self, n: int):
        result = torch.arange(n).float()
        assert bool(result.sum() < 0)
        return result


def test_trim_gives_back_outputs_that_are_no_longer_valid(tmp_path):
    source, path = tmp_path / "outputs.pt", tmp_path / "outputs.kiln"
    torch.jit.script(Outputs()).save(source)
    methods = [[f"--method={name}", "--input=n::i64"] for name in ["forward", "second", "failing"]]
    run_tool("kiln-compile", source, *itertools.chain(*methods), "-o", path)
    script = """
context, large, small = c_api.Context(path), np.array(16 << 20), np.array(4)
context.run('forward', small)
before, found = resident(), []
def run_and_trim(method, size):
    status, _ = context.run(method, size)
    context.trim()
    found.append([status, resident() - before > 32])
run_and_trim('second', large)
run_and_trim('forward', small)
run_and_trim('failing', large)
run_and_trim('forward', large)
own = np.zeros(4, np.float32)
context.set_output_allocator(lambda *_: own.ctypes.data)
run_and_trim('forward', small)
say(*found)
"""
    statuses, is_held = zip(*in_new_process(path, script), strict=True)
    assert statuses == (0, 0, RUN_FAILED, 0, 0)
    assert is_held == (True, False, False, True, False)


def test_trim_keeps_the_latest_output(wide):
    with Context(wide) as context:
        context.run("forward", rows(LARGE))
        _, [output] = context.run("forward", rows(4096))
        context.trim()
        np.testing.assert_allclose(output, WIDTH / 4096, rtol=1e-4)


def test_memory_goes_back_under_small_calls_and_threads_when_they_end(wide):
    script = """
model = kiln.load(path)
model(rows(1))
before = resident()
model(rows(LARGE))
wait_until(lambda: resident() <= before + 2, meanwhile=lambda: model(rows(1)))
left = resident() - before
wait_until(lambda: threads() == 0)
say(left, threads())
"""
    left, threads = in_new_process(wide, script)
    assert left <= 2 and threads == 0


def test_callers_and_models_share_the_workers(wide):
    script = """
models = [kiln.load(path, threads=64) for _ in range(5)]
expected, results, counts = models[0](rows(100)), [], []
def call(number):
    for _ in range(20):
        results.append(np.array_equal(models[number % 5](rows(100)), expected))
    counts.append(threads('kiln-worker'))
callers = [threading.Thread(target=call, args=[number]) for number in range(40)]
for step in [threading.Thread.start, threading.Thread.join]:
    list(map(step, callers))
say(sum(results), max(counts))
"""
    right, workers = in_new_process(wide, script)
    assert right == 800 and workers < len(os.sched_getaffinity(0))


def test_a_fork_among_callers(wide):
    script = """
model = kiln.load(path, timeout=60)
def call_for_good():
    while True:
        model(rows(2000))
for _ in range(4):
    threading.Thread(target=call_for_good, daemon=True).start()
statuses = []
for _ in range(10):
    time.sleep(0.005)
    if (child := os.fork()) == 0:
        right = np.allclose(model(rows(512)), 2)
        model.trim()
        os._exit(0 if right and threads() == 0 else 1)
    statuses.append(os.waitpid(child, 0)[1])
say(*statuses)
"""
    assert in_new_process(wide, script) == [0] * 10


def test_threads_that_call_cancel_trim_and_rebind(tmp_path):
    """scripts/sanitize.sh runs this for longer, under TSan."""
    run_tool(sys.executable, Path(__file__).parents[1] / "Runtime/write_serving_case.py", tmp_path)
    files = [tmp_path / "encoder.kiln", tmp_path / "cases.safetensors"]
    assert "calls are right" in run_tool("kiln-test-serve", *files, "chaos", 1).stdout


def test_the_example_in_the_manual(tmp_path, capsys):
    page = (Path(__file__).parents[2] / "docs/serving.md").read_text()
    # TorchScript reads a program's source from its file.
    (path := tmp_path / "example.py").write_text(re.findall(r"(?s)```python\n(.*?)```", page)[0])
    runpy.run_path(str(path), run_name=tmp_path.name)
    assert capsys.readouterr().out == "the call timed out: its timeout is 0.5 s\n"
