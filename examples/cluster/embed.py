"""Embeds sentences on a local Ray cluster of two nodes, and kills a worker on the way."""

import argparse
import os
import signal
import tempfile
import time
from pathlib import Path

from local_cluster import local_cluster

# isort: split
import kiln.ray
import ray
import torch
from encoder import MODEL, PAD, compile_encoder, tokenized_sentences


def kill_a_worker() -> None:
    actors = ray._private.state.actors(actor_state_name="ALIVE").values()
    worker = next(actor for actor in actors if "MapWorker" in actor["ActorClassName"])
    os.kill(worker["Pid"], signal.SIGKILL)
    print(f"Killed the worker with the process id {worker['Pid']}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sentences", type=int, default=10_000)
    parser.add_argument("--model", default=MODEL)
    options = parser.parse_args()
    rows = tokenized_sentences(options.model, options.sentences)
    folder = tempfile.TemporaryDirectory()
    encoder = compile_encoder(options.model, artifact := Path(folder.name, "encoder.kiln"))

    with folder, local_cluster([1, 1]):
        start = time.perf_counter()
        numbered = [row | {"id": index} for index, row in enumerate(rows)]
        dataset = ray.data.from_items(numbered, override_num_blocks=40)
        embedded = []
        for row in kiln.ray.predict(dataset, artifact, pad=PAD, workers=2).iter_rows():
            embedded.append((row["id"], torch.tensor(row["embedding"])))
            if len(embedded) == len(rows) // 4:
                kill_a_worker()
        print(f"Embedded {len(embedded)} sentences in {time.perf_counter() - start:.0f} s.")

    if sorted(index for index, _ in embedded) != list(range(len(rows))):
        raise SystemExit("error: rows were lost or repeated")
    for index, embedding in embedded[:: max(1, len(rows) // 100)]:
        inputs = {name: torch.tensor([values]) for name, values in rows[index].items()}
        torch.testing.assert_close(embedding, encoder(**inputs)["embedding"][0], rtol=0, atol=1e-4)
    print("Every row came back once, and a sample of them matches PyTorch.")


if __name__ == "__main__":
    main()
