"""Times a Llama of SmolLM2-135M's shape beside llama.cpp, whose programs must be on PATH."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path
from statistics import median

import gguf
import kiln
import numpy as np
import torch

from bench import tools
from examples.generate.llama import Llama, Shape

# Kiln's precision, and the type of llama.cpp's weights that it is set against.
PEER_TYPES = {"fp16": "F16", "int8": "Q8_0", "int4": "Q4_0"}
# The tokens already in the cache, the tokens of one call, and the calls.
TASKS = {"Prompt of 256": (0, 256, 1), "After 16": (16, 1, 32), "After 1,024": (1024, 1, 32)}


def write_gguf(module: Llama, shape: Shape, path: Path) -> None:
    """Only for timing: the rows of queries and keys are not put in llama.cpp's order."""
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(shape.vocabulary)
    writer.add_context_length(shape.positions)
    writer.add_embedding_length(shape.width)
    writer.add_feed_forward_length(shape.inner)
    writer.add_block_count(shape.layers)
    writer.add_head_count(shape.heads)
    writer.add_head_count_kv(shape.key_heads)
    writer.add_layer_norm_rms_eps(shape.epsilon)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, shape.layers)
    for name, tensor in module.state_dict().items():
        theirs = names.get_name(f"model.{name}", try_suffixes=[".weight"])
        writer.add_tensor(theirs, (tensor.half() if tensor.dim() > 1 else tensor).numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def time_kiln(model: kiln.Model, past: int, count: int, calls: int) -> float:
    """Seconds for a token, as the median of three repeats."""
    tokens = np.arange(max(past, count))
    model(tokens, 0)
    times = []
    for _ in range(3):
        began = time.perf_counter()
        for call in range(calls):
            model(tokens[:count], past + call * count)
        times.append((time.perf_counter() - began) / (count * calls))
    return median(times)


def time_peer(file: Path, threads: int, past: int, count: int, calls: int) -> float:
    """The same, with or without its flash attention, whichever is faster."""
    work = ["-p", str(count), "-n", "0"] if count > 1 else ["-p", "0", "-n", str(calls)]
    flags = ["-t", str(threads), "-d", str(past), "-r", "3", "-fa", "0,1", "-o", "json"]
    done = subprocess.run(
        ["llama-bench", "-m", file, *work, *flags], capture_output=True, check=True
    )
    return (
        min(float(median(test["samples_ns"])) for test in json.loads(done.stdout))
        / 1e9
        / (count * calls)
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench decoder", description=__doc__)
    parser.add_argument("--precisions", nargs="+", choices=PEER_TYPES, default=list(PEER_TYPES))
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if not (shutil.which("llama-bench") and shutil.which("llama-quantize")):
        sys.exit("error: llama.cpp's llama-bench and llama-quantize are not on PATH")
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    module = Llama(Shape(), cache=torch.float16).eval()
    script = torch.jit.script(module)
    print("| Precision | Task | Kiln, tokens/s | llama.cpp | Kiln's speed over it |")
    print("|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        halves, file = Path(scratch, "halves.gguf"), Path(scratch, "timed.gguf")
        write_gguf(module, Shape(), halves)
        for precision in options.precisions:
            tools.run("llama-quantize", halves, file, PEER_TYPES[precision])
            examples = (torch.tensor([0]), 0)
            model = kiln.compile(
                script,
                examples,
                input=["tokens:count"],
                precision=precision,
                threads=options.threads,
            )
            for name, task in TASKS.items():
                rounds = [
                    (time_kiln(model, *task), time_peer(file, options.threads, *task))
                    for _ in range(options.rounds)
                ]
                rates = [f"{1 / median(times):.0f}" for times in zip(*rounds, strict=True)]
                ratio = median(theirs / ours for ours, theirs in rounds)
                cells = [f"{precision}, {PEER_TYPES[precision]}", name, *rates, f"{ratio:.2f}"]
                print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
