"""Compiles a sentence encoder with Kiln, checks it against PyTorch, and times both."""

import shlex
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import kiln
import torch
import transformers
from torch import Tensor, nn

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
SENTENCES = [
    "The potter fired the bowls overnight.",
    "Clay dishes were baked in a hot oven until the next morning.",
    "Our train leaves at half past nine.",
]
TOLERANCE = 1e-4


class SentenceEncoder(nn.Module):
    """Maps each sentence to a unit vector: the mean of its tokens' final states."""

    def __init__(self, bert: nn.Module) -> None:
        super().__init__()
        self.bert = bert

    def forward(self, input_ids: Tensor, mask: Tensor) -> Tensor:
        states = self.bert(input_ids=input_ids, attention_mask=mask, use_cache=False)[0]
        return nn.functional.normalize((states * mask.unsqueeze(-1)).sum(dim=1), dim=-1)


def pretrained_model() -> tuple[nn.Module, Tensor, Tensor]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    tokens = tokenizer(SENTENCES, padding=True, return_tensors="pt")
    bert = transformers.AutoModel.from_pretrained(MODEL)
    return bert, tokens["input_ids"], tokens["attention_mask"]


def random_model() -> tuple[nn.Module, Tensor, Tensor]:
    torch.manual_seed(0)
    config = transformers.BertConfig(hidden_size=384, num_hidden_layers=6, intermediate_size=1536)
    mask = (torch.arange(16) < torch.tensor([[9], [16], [11]])).long()
    return transformers.BertModel(config), torch.randint(config.vocab_size, mask.shape), mask


def compile_model(model: nn.Module, input_ids: Tensor, mask: Tensor, folder: Path) -> Path:
    torch.jit.trace(model, (input_ids, mask), check_trace=False).save(folder / "minilm.pt")
    shape = ",".join(map(str, input_ids.shape))
    inputs = ["--input", f"input_ids:{shape}:i64", "--input", f"mask:{shape}:i64"]
    command = ["kiln-compile", "minilm.pt", *inputs, "-o", "minilm.kiln"]
    print(f"$ {shlex.join(command)}", flush=True)
    start = time.perf_counter()
    subprocess.run(command, cwd=folder, check=True)
    print(f"Compiled in {time.perf_counter() - start:.1f} s.")
    return folder / "minilm.kiln"


def median_milliseconds(*functions: Callable[[], object]) -> list[float]:
    """Times the functions in turns, because a machine's speed drifts."""
    times: list[list[float]] = [[] for _ in functions]
    for _ in range(3):
        for function, samples in zip(functions, times, strict=True):
            time.sleep(0.3)  # The other's threads spin for a while before they sleep.
            for _ in range(20):
                start = time.perf_counter()
                function()
                samples.append(1e3 * (time.perf_counter() - start))
    return [statistics.median(samples) for samples in times]


def main() -> int:
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.set_grad_enabled(False)

    print(f"Loading {MODEL}.", flush=True)
    try:
        bert, input_ids, mask = pretrained_model()
        is_pretrained = True
    except OSError:
        print("It could not be downloaded, so this run uses seeded random weights and tokens.")
        bert, input_ids, mask = random_model()
        is_pretrained = False
    model = SentenceEncoder(bert).eval()

    threads = torch.get_num_threads()
    with tempfile.TemporaryDirectory() as folder:
        fast = kiln.load(compile_model(model, input_ids, mask, Path(folder)), threads=threads)

    vectors = fast(input_ids, mask)
    difference = (vectors - model(input_ids, mask)).abs().max().item()
    if not difference <= TOLERANCE:
        print(f"error: Kiln differs from PyTorch by {difference:.1e}", file=sys.stderr)
        return 1
    print(f"Kiln matches PyTorch: the largest difference is {difference:.1e}.")

    if is_pretrained:
        print(f'\nSimilarity to "{SENTENCES[0]}"')
        for sentence, vector in zip(SENTENCES[1:], vectors[1:], strict=True):
            print(f"  {vector @ vectors[0]:5.2f}  {sentence}")

    eager, ours = median_milliseconds(lambda: model(input_ids, mask), lambda: fast(input_ids, mask))
    print(f"\nOn {threads} threads:")
    print(f"  PyTorch {eager:7.2f} ms")
    print(f"  Kiln    {ours:7.2f} ms ({eager / ours:.1f} times as fast)")
    return 0


if __name__ == "__main__":
    sys.exit(main())
