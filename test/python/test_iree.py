"""What --emit=linalg writes, compiled and run by IREE."""

import re
import tempfile
from pathlib import Path

import iree.compiler
import iree.runtime
import pytest
import timm
import torch
import transformers as hf
from oracle import assert_matches, input_flags, record, run_tool
from test_linalg import PAGE, Windows, control_flow, indexing, strided
from test_pretrained import BERT, RESNET18, SENTENCES, assert_close, load, tokenize
from torch import nn

from bench.networks import TextModel, enliven_batch_norms

pytestmark = pytest.mark.usefixtures("no_grad")

FLAGS = re.findall(r"--iree\S+", re.search(r"(?s)\niree-compile .*?```", PAGE)[0])


def through_iree(program, *inputs, shapes=None, script=False, flags=(), suffix=".mlir"):
    """Gives a function that calls one of the module's, by default `forward`, on tensors."""
    folder = Path(tempfile.mkdtemp())
    source, linalg = folder / "model.pt", folder / f"linalg{suffix}"
    record(program, inputs, script).save(str(source))
    flags = [*input_flags(inputs, shapes), *flags, "--emit=linalg"]
    run_tool("kiln-compile", source, *flags, "-o", linalg)
    binary = iree.compiler.compile_file(str(linalg), extra_args=FLAGS)
    module = iree.runtime.load_vm_flatbuffer(binary, driver="local-sync")

    def call(*tensors, name="forward"):
        results = module[name](*(tensor.numpy() for tensor in tensors))
        if isinstance(results, tuple):
            return tuple(torch.tensor(result.to_host()) for result in results)
        return torch.tensor(results.to_host())

    return call


def test_a_small_resnet_with_folded_weights_as_bytecode():
    model = timm.models.ResNet(timm.models.resnet.BasicBlock, [1] * 4, channels=[8, 8, 16, 16])
    x = torch.randn(2, 3, 32, 32)
    enliven_batch_norms(model, x)
    compiled = through_iree(model, x, flags=["--fold-weights"], suffix=".mlirbc")
    assert_matches(compiled(x), model(x))


def test_a_small_bert_with_named_sizes():
    sizes = {"hidden_size": 32, "num_attention_heads": 2, "intermediate_size": 48}
    model = TextModel(hf.BertModel(hf.BertConfig(vocab_size=50, num_hidden_layers=1, **sizes)))

    def tokens(batch, length):
        mask = torch.arange(length) < length - torch.arange(batch)[:, None]
        return torch.randint(50, (batch, length)), mask.long()

    compiled = through_iree(model, *tokens(2, 9), shapes=["batch,seq"] * 2)
    for inputs in (tokens(2, 9), tokens(1, 1), tokens(3, 37)):
        assert_matches(compiled(*inputs), model(*inputs))
    ids, mask = tokens(2, 5)
    with pytest.raises(RuntimeError, match="an index is out of range"):
        compiled(ids + 50, mask)


def sort_and_sum(x):
    ups, downs = x.sort(dim=1, stable=True), x.sort(dim=0, stable=True, descending=True)
    finite = x.nan_to_num(0, 0, 0)
    return *ups, *downs, finite.cumsum(1), finite.long().cumsum(0)


def with_ties(*shape):
    x = (torch.randn(shape) * 20).round()
    for start, special in enumerate((torch.nan, torch.inf, -torch.inf, -0.0)):
        x.view(-1)[start + 2 :: 29] = special
    return x


@pytest.mark.parametrize("shape", [None, "rows,n"])
def test_sort_and_cumsum(shape):
    compiled = through_iree(sort_and_sum, with_ties(3, 301), shapes=[shape])
    others = [(1, 1), (2, 2), (70, 3), (2, 64), (2, 65), (1, 128), (1, 100_003)] if shape else []
    for sizes in [(3, 301), *others]:
        x = with_ties(*sizes)
        assert_matches(compiled(x), sort_and_sum(x))


@pytest.mark.exhaustive
@pytest.mark.parametrize("make", [Windows, lambda: indexing, lambda: control_flow])
def test_other_ops(make):
    program, x = make(), torch.randn(2, 2, 8, 8)
    assert_matches(through_iree(program, x, script=program is control_flow)(x), program(x))


@pytest.mark.exhaustive
def test_windows_of_named_sizes():
    model = strided()
    compiled = through_iree(model, torch.randn(2, 2, 8, 8), shapes=["batch,2,height,width"])
    for x in (torch.randn(2, 2, 8, 8), torch.randn(1, 2, 21, 14)):
        assert_matches(compiled(x), model(x))


class History(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("rows", torch.ones(1, 3))
        self.register_buffer("total", torch.arange(3.0))

    def forward(self, x):
        self.rows = torch.cat([self.rows, x])
        self.total += x[0]
        return self.rows.sum(0) * self.total, torch.rand_like(x)


def test_state_goes_in_and_comes_back():
    model, x = History(), torch.randn(2, 3)
    compiled = through_iree(History(), x, script=True)
    states, noises = compiled(name="initial_state"), []
    for _ in range(3):
        y, noise, *states = compiled(x, *states)
        assert_matches(y, model(x)[0])
        noises.append(noise)
    assert torch.cat(noises).unique().numel() == 18


@pytest.mark.pretrained
@pytest.mark.parametrize("flags", [[], ["--fold-weights"]], ids=["unfolded", "folded"])
def test_pretrained_resnet18(flags, note):
    model, inputs = load(RESNET18)
    assert_close(through_iree(model, *inputs, flags=flags)(*inputs), model(*inputs), note)


@pytest.mark.pretrained
def test_pretrained_bert_with_named_sizes(note):
    model = TextModel(hf.AutoModel.from_pretrained(BERT)).eval()
    first = tokenize(BERT, SENTENCES[:2])
    compiled = through_iree(model, *first, shapes=["batch,seq"] * 2, suffix=".mlirbc")
    for inputs in (first, tokenize(BERT, SENTENCES[2:5])):
        assert_close(compiled(*inputs), model(*inputs), note)
