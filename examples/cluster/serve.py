"""Serves a sentence encoder with Ray Serve, and times it with and without batching."""

import argparse
import asyncio
import os
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

from local_cluster import local_cluster

# Serve reads these as it is imported. With its defaults, it spends longer on a request than the
# model does. RAY_SERVE_THROUGHPUT_OPTIMIZED would set them too, but also opens further ports.
os.environ.setdefault("RAY_SERVE_USE_GRPC_BY_DEFAULT", "1")
os.environ.setdefault("RAY_SERVE_RUN_USER_CODE_IN_SEPARATE_THREAD", "0")
os.environ.setdefault("RAY_SERVE_RUN_ROUTER_IN_SEPARATE_LOOP", "0")

import kiln.ray
from encoder import MODEL, PAD, compile_encoder, tokenized_sentences
from ray import serve

CLIENTS = 64


async def requests_per_second(handle: Any, rows: list[Any]) -> float:
    waiting = iter(rows)

    async def client() -> None:
        for row in waiting:
            await handle.remote(row)

    start = time.perf_counter()
    await asyncio.gather(*(client() for _ in range(CLIENTS)))
    return len(rows) / (time.perf_counter() - start)


async def compare(single: Any, batching: Any, rows: list[Any], rounds: int) -> None:
    """The two take turns, because a machine's speed drifts. The first round warms them up."""
    rates = [
        (await requests_per_second(single, rows), await requests_per_second(batching, rows))
        for _ in range(rounds + 1)
    ][1:]
    without, batched = map(statistics.median, zip(*rates, strict=True))
    ratio = statistics.median(after / before for before, after in rates)
    print(f"One at a time: {without:.0f} requests a second")
    print(f"In batches:    {batched:.0f}, or {ratio:.2f} times as many")
    await serve.shutdown_async()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=500, help="in each round")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--model", default=MODEL)
    options = parser.parse_args()
    rows = tokenized_sentences(options.model, options.requests)
    folder = tempfile.TemporaryDirectory()
    compile_encoder(options.model, artifact := Path(folder.name, "encoder.kiln"))

    with folder, local_cluster([1, 1], 2 << 30):
        serve.start(proxy_location="Disabled")

        def deploy(max_batch_size: int) -> Any:
            application = kiln.ray.deployment(
                artifact,
                max_batch_size=max_batch_size,
                pad=PAD,
                max_ongoing_requests=CLIENTS,
                logging_config={"enable_access_log": False},
            )
            return serve.run(application, name=f"batches-of-{max_batch_size}", route_prefix=None)

        asyncio.run(compare(deploy(1), deploy(32), rows, options.rounds))


if __name__ == "__main__":
    main()
