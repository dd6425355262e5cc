"""`--tune`. Which schedules win is up to the machine."""

import json
import re

import pytest
import torch
from oracle import check, compile_program, record, refuses, run_tool
from safetensors.torch import save_file
from torch import nn

X = torch.randn(64, 96)


def network():
    return nn.Sequential(nn.Linear(96, 192), nn.GELU(), nn.LayerNorm(192), nn.Linear(192, 64))


def test_saved_schedules_replay_what_was_tuned(tmp_path):
    model, saved = tmp_path / "m.pt", tmp_path / "schedules.json"
    record(network(), [X]).save(model)
    command = ["kiln-compile", model, "--input=x:64,96"]
    log = run_tool(*command, "--tune=2", "--save-schedules", saved, "-o", tmp_path / "a").stderr
    assert re.search(r"tried [1-9]\d* schedules", log)
    run_tool(*command, "--schedules", saved, "-o", tmp_path / "b")
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_a_slow_schedule_is_replaced(tmp_path):
    slow, kept = tmp_path / "slow.json", tmp_path / "kept.json"
    entry = {"name": "softmax_0", "schedule": "#cpu.vectors<lanes = 1>"}
    slow.write_text(json.dumps({"kernels": [entry]}))
    flags = ["--schedules", slow, "--tune=1", "--save-schedules", kept]
    tuned = check(lambda x: x.softmax(1), torch.randn(64, 960), flags=flags)
    assert "and kept 1, which save" in tuned.log
    assert json.loads(kept.read_text())["kernels"][0]["schedule"] != entry["schedule"]
    source, again = tuned.path.with_suffix(".pt"), tmp_path / "again"
    run_tool("kiln-compile", source, "--input=in0:64,960", "--schedules", kept, "-o", again)
    assert again.read_bytes() == tuned.path.read_bytes()


def test_named_sizes_come_from_an_example_or_are_told(tmp_path):
    flags = ["--input=x:batch,n,96", "--dim=n=1..50", "--tune=0.1"]
    assert "timed on f32[1, 50, 96]" in compile_program(network(), X[None], flags=flags).log
    save_file({"x": X[None, :9]}, tmp_path / "in.safetensors")
    flags.append(f"--example-inputs={tmp_path / 'in.safetensors'}")
    assert "timed on" not in compile_program(network(), X[None], flags=flags).log


def test_a_model_that_refuses_made_up_inputs():
    pattern = "(?s)--tune cannot run the model here: index 1 .*--example-inputs"
    refuses(pattern, nn.Embedding(1, 4), torch.zeros(3, dtype=torch.int64), flags=["--tune=1"])


@pytest.mark.parametrize("flags", [["--tune=-1"], ["--tune=nan"], ["--tune=1", "--emit=kiln"]])
def test_bad_usage(flags, tmp_path):
    done = run_tool("kiln-compile", tmp_path / "m.pt", *flags, status=2)
    assert re.search("--tune needs a number of seconds|a graph has no schedules", done.stderr)
