"""kiln.Rewrite. Most replacements here add MARK to their pattern, which shows what matched."""

import functools
import math
import pickle
import re
import runpy
import textwrap
from pathlib import Path

import exporting
import kiln
import pytest
import torch
import torch.nn.functional as F
import transformers as hf
from oracle import assert_matches, compare, compile_program, run_tool
from test_models import SMALL, masked_lm, padded_batch
from test_pretrained import BERT, load
from torch import nn, randn

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples/rewriting"
MARK = 3


def marking(pattern, *examples, name=None):
    return kiln.Rewrite(pattern, lambda *xs: pattern(*xs) + MARK, examples, name=name)


class Cases(nn.Module):
    """Calls each case, a function and then its inputs, on inputs of its own."""

    def __init__(self, cases):
        super().__init__()
        self.cases = cases
        self.layers = nn.ModuleList(case[0] for case in cases if isinstance(case[0], nn.Module))
        self.inputs = tuple(x for case in cases for x in case[1:])

    def forward(self, *inputs):
        given = iter(inputs)
        return tuple(case[0](*(next(given) for _ in case[1:])) for case in self.cases)


def flags_of(rewrites):
    return ["--trace-rewrites", *(f"--rewrites={Path(each)}" for each in rewrites)]


def check_marks(rewrites, hits, misses=(), form="traced"):
    """Gives the compiler's log."""
    model = Cases([*hits, *misses]).eval()
    if form == "traced":
        compiled = compile_program(model, *model.inputs, flags=flags_of(rewrites))
    else:
        path = exporting.export(model, *model.inputs, core=form == "core")
        compiled = exporting.compile_file(path, *flags_of(rewrites))
    with torch.no_grad():
        pairs = list(zip(compiled(*model.inputs), model(*model.inputs), strict=True))
    marked = [i for i, (a, b) in enumerate(pairs) if (a.double() - b).mean().abs() > MARK / 2]
    assert marked == list(range(len(hits))), compiled.log
    for i, (ours, theirs) in enumerate(pairs):
        assert_matches(ours, theirs + MARK * (i < len(hits)), name=f"case {i}")
    return compiled.log


@pytest.fixture(scope="module")
def gelu():
    return marking(F.gelu, randn(2, 8), name="gelu")


ROOT_2 = math.sqrt(2)
GELUS = [
    nn.GELU(),
    F.gelu,
    lambda x: x * 0.5 * (1.0 + torch.erf(x / ROOT_2)),
    lambda x: (torch.erf(0.7071 * x) + 1) * x / 2,
    lambda x: x * (0.5 + 0.5 * torch.erf(x / 1.4142)),
    lambda x: 0.5 * (x * (1 + torch.erf(x / torch.sqrt(torch.tensor(2.0))))),
    lambda x: F.gelu(2 * x + 1),
    lambda x: F.gelu(x * x.cos()),
    lambda x: F.gelu(x.t()[1:]).t(),
]
NOT_GELUS = [
    nn.GELU("tanh"),
    lambda x: x * 0.5 * (1 + torch.erf(x * 0.707)),
    lambda x: x * 0.50001 * (1 + torch.erf(x / ROOT_2)),
    lambda x: x * 0.5 * (1 - torch.erf(x / ROOT_2)),
    lambda x: x * 0.5 * (2 + torch.erf(x / ROOT_2)),
    lambda x: x.t() * 0.5 * (1 + torch.erf(x / ROOT_2)),
    lambda x: x.cos() * 0.5 * (1 + torch.erf(x / ROOT_2)),
    lambda x: x[:1] * 0.5 * (1 + torch.erf(x / ROOT_2)),
    lambda x: x * 0.5 / (1 + torch.erf(x / ROOT_2)),
]


@pytest.mark.parametrize("form", ["traced", "exported", "core"])
def test_each_spelling_matches_and_nothing_else(gelu, form):
    hits, misses = ([(f, randn(3, 3)) for f in each] for each in (GELUS, NOT_GELUS))
    log = check_marks([gelu], hits, misses, form)
    assert "'gelu' nearly matched this kiln.map, but it has a factor of 0.707 " in log


def test_a_scripted_model_with_named_sizes(gelu):
    def model(x):
        y = x.flatten(1)[:, ::2]
        return (1.0 + torch.erf(y / math.sqrt(2.0))) * y * 0.5

    compiled = compile_program(
        model, randn(2, 3, 4), script=True, shapes=["a,b,c"], flags=flags_of([gelu])
    )
    for shape in [(2, 3, 4), (1, 5, 1)]:
        compare(compiled, lambda x: model(x) + MARK, randn(shape))


def test_a_replacement_that_needs_more_of_a_size_than_the_model_checks():
    in_pairs = kiln.Rewrite(torch.sum, lambda x: x.view(-1, 2).sum(0).sum() + MARK, randn(4))

    def model(x, y):
        return x.view(-1, 2).amax() + x.sum(), y.sum()

    compiled = compile_program(
        model, randn(4), randn(4), shapes=["m", "n"], flags=flags_of([in_pairs])
    )
    compare(compiled, lambda x, y: (x.amax() + x.sum() + MARK, y.sum()), randn(6), randn(5))
    assert re.search("but the replacement needs .*n.*, which may not hold", compiled.log)


def test_other_ranks_and_dtypes(gelu):
    inputs = [randn(()), randn(5), randn(2, 1, 3, 2), randn(4).double(), randn(4).bfloat16()]
    check_marks([gelu], [(F.gelu, x) for x in inputs])


def layer_norm(x, weight, bias):
    return F.layer_norm(x, x.shape[-1:], weight, bias)


def enlivened(module):
    with torch.no_grad():
        for tensor in module.state_dict().values():
            if tensor.is_floating_point():
                tensor.uniform_(0.5, 1.5)
    return module


def test_settings_and_axes_must_be_the_patterns():
    rewrites = [
        marking(layer_norm, randn(2, 8), randn(8), randn(8), name="norm"),
        marking(lambda x: x.mean(-1), randn(2, 8)),
        marking(lambda x: torch.floor(x / 10), randn(2)),
    ]
    hits = [
        (enlivened(nn.LayerNorm(5)), randn(2, 3, 5)),
        (enlivened(nn.LayerNorm(5)), randn(5)),
        (layer_norm, randn(2, 2, 2, 4), randn(4), randn(4)),
        (lambda x: x.mean(2), randn(2, 3, 5)),
        (lambda x: x.sum(-1, keepdim=True) / 6, randn(2, 6)),
        (lambda x: (x / 10).floor(), randn(3, 3)),
    ]
    misses = [
        (enlivened(nn.LayerNorm(5, eps=1e-6)), randn(2, 5)),
        (lambda x, w, b: F.layer_norm(x, [4]) * w[:, None] + b, randn(4, 4), randn(4), randn(4)),
        (lambda x, w, b: F.rms_norm(x, [4], w, 1e-5) + b, randn(4, 4), randn(4), randn(4)),
        (lambda x: x.sum(-1) / 8, randn(2, 6)),
        (lambda x: x.mean(0), randn(8, 8)),
        (lambda x: (x * 0.1).floor(), randn(3)),
    ]
    log = check_marks(rewrites, hits, misses)
    assert "but the 'epsilon' of its kiln.normalize is 1e-06, and the pattern's is 1e-05" in log


def test_a_norm_as_one_op_or_as_its_formula():
    def by_hand(x, weight):
        return weight * (x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6))

    def centered(x, weight, bias, unbiased=False):
        deviation = (x.var(-1, keepdim=True, unbiased=unbiased) + 1e-5).sqrt()
        return weight * (x - x.mean(-1, keepdim=True)) / deviation + bias

    rewrites = [
        marking(layer_norm, randn(2, 8), randn(8), randn(8)),
        marking(by_hand, randn(2, 8), randn(8)),
    ]
    x, weight, bias = randn(2, 3, 5), randn(5), randn(5)
    hits = [(centered, x, weight, bias), (by_hand, x, weight), (enlivened(nn.RMSNorm(5, 1e-6)), x)]
    misses = [
        (lambda *xs: centered(*xs, unbiased=True), x, weight, bias),
        (enlivened(nn.RMSNorm(5, 1e-5)), x),
    ]
    check_marks(rewrites, hits, misses)


def test_what_python_made_of_an_example_ties_a_rewrite_to_it():
    rewrites = [
        marking(lambda x: x.sin() / math.sqrt(x.size(-1)), randn(2, 4), name="root"),
        marking(lambda x: x.cos() if x.size(0) < 100 else x, randn(2, 4)),
        marking(lambda x: x.tanh() * torch.finfo(x.dtype).eps, randn(2)),
    ]
    hits = [
        (lambda x: x.sin() / 2, randn(3, 5, 4)),
        (torch.cos, randn(2, 4)),
        (lambda x: x.tanh() * 2**-23, randn(3)),
    ]
    misses = [
        (lambda x: x.sin() / 2, randn(2, 9)),
        (torch.cos, randn(200, 4)),
        (lambda x: x.tanh() * 2**-23, randn(3).double()),
    ]
    assert "holds only where dimension -1 is 4" in check_marks(rewrites, hits, misses)


def in_blocks(x, w):
    count = (x.size(-1) + 63) // 64
    return sum(x[:, i * 64 : i * 64 + 64] @ w[i * 64 : i * 64 + 64] for i in range(count))


def strided_pool(x):
    return x.as_strided((x.size(0), x.size(1) // 2, 2), (x.stride(0), 2, 1)).amax(-1)


def softmax(x):
    return x.softmax(-1)


def coarse_softmax(x, dim):
    powers = (1 + (x - x.amax(dim, keepdim=True)) / 4).clamp(min=0) ** 4
    return powers / powers.sum(dim, keepdim=True)


def sum_of_both(a, b):
    return (a + b).sum()


# A pattern, a replacement, their examples, and shapes at which that would be wrong.
PARTICULAR = {
    "a count": (torch.matmul, in_blocks, [randn(2, 8), randn(8, 4)], (3, 100), (100, 5)),
    "a length": (torch.sum, lambda x: x[: (len(x) + 63) // 64 * 64].sum(), [randn(8)], (100,)),
    "a stride": (lambda x: F.max_pool1d(x, 2), strided_pool, [randn(2, 8)], (3, 12)),
    "bytes": (torch.sum, lambda x: x[: (x.nbytes + 255) // 256 * 64].sum(), [randn(8)], (100,)),
    "a literal": (softmax, lambda x: softmax(x.view(-1, 8)).view_as(x), [randn(2, 8)], (2, 16)),
    "a square": (lambda x: x.mean(-1), lambda x: x.sum(-1) / x.size(0), [randn(4, 4)], (2, 6)),
    "no broadcast": (sum_of_both, lambda a, b: a.sum() + b.sum(), [randn(4)] * 2, (4,), (1,)),
    "a vector": (softmax, lambda x: x.exp() / x.exp().sum(), [randn(8)], (3, 8)),
    "one row": (softmax, lambda x: x.exp() / x.exp().sum(), [randn(1, 8)], (3, 8)),
    "zeros": (lambda x: x.cumsum(1), lambda x: x.cumsum(-1), [torch.zeros(2, 4)], (3, 3, 3)),
}


@pytest.mark.parametrize("case", PARTICULAR)
def test_a_replacement_is_not_used_where_its_trace_is_wrong(case):
    pattern, replacement, examples, *shapes = PARTICULAR[case]
    rewrite = kiln.Rewrite(pattern, replacement, examples)
    inputs = [randn(shape) for shape in shapes]
    compiled = compile_program(Cases([(pattern, *inputs)]), *inputs, flags=flags_of([rewrite]))
    compare(compiled, lambda *xs: (pattern(*xs),), *inputs)


@pytest.mark.parametrize("dim", [1, -1])
def test_an_approximation_stays_on_its_axis(dim):
    rewrite = kiln.Rewrite(softmax, lambda x: coarse_softmax(x, dim), randn(2, 8))
    x = randn(2, 3, 5)
    assert_matches(kiln.compile(softmax, x, rewrites=rewrite)(x), coarse_softmax(x, -1))


def test_a_size_that_stays_in_the_trace_is_not_fixed():
    def by_hand(x):
        half = x.size(-1) // 2
        total = (
            torch.zeros(x.size(0)) + x[:, :half].sum(-1) + x.view(x.size(0), -1)[:, half:].sum(1)
        )
        return total / x.size(-1) + MARK

    rewrite = kiln.Rewrite(lambda x: x.mean(-1), by_hand, randn(2, 8))
    check_marks([rewrite], [(lambda x: x.mean(-1), randn(5, 101))])


def test_results_in_a_dict_go_by_key():
    def pattern(x):
        return {"s": x.sin(), "c": x.cos()}

    rewrite = kiln.Rewrite(pattern, lambda x: {"c": x.cos() + 1, "s": x.sin()}, randn(4))
    x = randn(4)
    fast = kiln.compile(lambda x: x.sin() - 2 * x.cos(), x, rewrites=rewrite)
    assert_matches(fast(x), x.sin() - 2 * (x.cos() + 1))
    with pytest.raises(kiln.Error, match=r"returns \['result.s', 'result.k'\], and the pattern"):
        kiln.Rewrite(pattern, lambda x: {"s": x.sin(), "k": x.cos()}, x)


def kernel_calls(rewrite, function, *shapes):
    graph = kiln.graph(function, tuple(map(randn, shapes)), rewrites=rewrite)
    return [[x.shape for x in op.operands] for op in graph.ops if op.name == "kiln.extern"]


@pytest.mark.parametrize("batch", [1, 4])
def test_a_kernels_bias_is_as_long_as_its_examples_promise(batch):
    def in_c(x, w, b):
        return kiln.extern("linear", x, w, b, like=x.new_empty(x.size(0), w.size(0)))

    def model(x, w, b):
        return x @ w.t() + b

    rewrite = kiln.Rewrite(F.linear, in_c, (randn(batch, 8), randn(4, 8), randn(4)))
    for shapes in [[(3, 6), (5, 6), (5,)], [(1, 6), (5, 6), (5,)], [(3, 6), (1, 6), (1,)]]:
        assert kernel_calls(rewrite, model, *shapes) == [shapes]
    assert not kernel_calls(rewrite, model, (3, 6), (5, 6), (1,))


def test_what_a_kernels_example_repeats_stays_repeated():
    def scale(x, factor):
        return x * factor.exp()

    in_c = kiln.Rewrite(
        scale, lambda x, factor: kiln.extern("scale", x, factor, like=x), (randn(2, 8), randn(2, 1))
    )
    assert kernel_calls(in_c, scale, (3, 5), (3, 1)) == [[(3, 5), (3, 1)]]
    for calls in (kernel_calls(in_c, scale, (3, 5), shape) for shape in [(3, 5), (1, 5), (1, 1)]):
        assert all(factor == (x[0], 1) for x, factor in calls)


def test_llamas_norm_in_bf16_takes_an_example_in_bf16():
    def norm(x, weight):
        wide = x.float()
        return weight * (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-6)).to(x.dtype)

    inputs = randn(2, 3, 8).bfloat16(), randn(8).bfloat16()
    for dtype in torch.float32, torch.bfloat16:
        examples = randn(2, 4).to(dtype), randn(4).to(dtype)
        rewrite = kiln.Rewrite(norm, lambda *xs: norm(*xs).sin(), examples)
        functions = [
            op.attributes.get("function") for op in kiln.graph(norm, inputs, rewrites=rewrite).ops
        ]
        assert ("sin" in functions) == (dtype == torch.bfloat16)


def linear_relu(x, weight, bias):
    return F.linear(x, weight, bias).relu()


def conv_norm(x, weight, mean, variance, scale, shift):
    return F.batch_norm(F.conv2d(x, weight, padding=1), mean, variance, scale, shift)


def attention(q, k, v):
    return (q @ k.transpose(-1, -2) / 2).softmax(-1) @ v


def heads(x):
    return x.unflatten(-1, (2, 4)).transpose(1, 2)


@pytest.mark.parametrize("form", ["traced", "core"])
def test_weights_are_arguments(form, weighted):
    def conv(**options):
        return enlivened(
            nn.Sequential(nn.Conv2d(3, 5, 3, bias=False, **options), nn.BatchNorm2d(5))
        )

    hits = [
        (nn.Sequential(nn.Linear(5, 7), nn.ReLU()), randn(2, 3, 5)),
        (nn.Sequential(nn.Linear(5, 1), nn.ReLU()), randn(1, 5)),
        (lambda x, w, b: (b + x @ w.t()).clamp(min=0), randn(2, 3, 3), randn(3, 3), randn(3)),
        (lambda x, b: (x + b).exp(), randn(2, 3, 4), randn(3, 1)),
        (lambda x, b: (b + x).exp(), randn(2, 3, 4), randn(())),
        (conv(padding=1), randn(2, 3, 6, 5)),
        (lambda *qkv: attention(*map(heads, qkv)), *randn(3, 2, 5, 8)),
        (F.scaled_dot_product_attention, *randn(3, 2, 3, 5, 4)),
    ]
    misses = [
        (conv(padding=1, stride=2), randn(2, 3, 6, 5)),
        (conv(padding=2), randn(2, 3, 6, 5)),
        (F.scaled_dot_product_attention, *randn(3, 2, 3, 5, 8)),
    ]
    assert "the 'strides' of its kiln.conv is [2, 2]" in check_marks(weighted, hits, misses, form)


@pytest.fixture(scope="module")
def weighted():
    return [
        marking(linear_relu, randn(2, 8), randn(4, 8), randn(4)),
        marking(lambda x, bias: (x + bias).exp(), randn(2, 8), randn(8)),
        marking(conv_norm, randn(1, 2, 4, 4), randn(6, 2, 3, 3), *torch.rand(4, 6)),
        marking(attention, *randn(3, 2, 6, 4)),
    ]


def test_several_results():
    def polar(x, r):
        return x.sin(), r * x.cos()

    def model(x, y, z):
        early = x.sin().exp()
        cosine = x.cos()
        # The second pair would be a cycle.
        return early, cosine * y.abs(), cosine, z.cos() * z.sin().abs()

    def expected(x, y, z):
        return (x.sin() + 1).exp(), x.cos() * y.abs() + 2, *model(x, y, z)[2:]

    rewrite = kiln.Rewrite(polar, lambda x, r: (x.sin() + 1, r * x.cos() + 2), tuple(randn(2, 3)))
    inputs = randn(3, 2, 4)
    compiled = compile_program(model, *inputs, flags=flags_of([rewrite]))
    compare(compiled, expected, *inputs)
    assert "one of its operands is computed from one of its results" in compiled.log


def test_rewrites_apply_in_order_and_stop():
    table = torch.tensor([1.0, 2, 3])
    rewrites = [
        kiln.Rewrite(torch.sin, lambda x: x.cos() * table, randn(2, 3)),
        kiln.Rewrite(torch.cos, lambda x: x.sin() + 1, randn(2, 3)),
    ]
    x = randn(4, 3)
    assert_matches(kiln.compile(torch.sin, x, rewrites=rewrites)(x), (x.sin() + 1) * table)


def test_each_way_to_compile_takes_a_rewrite():
    replacement, x = nn.Linear(3, 3), randn(4, 3)
    rewrite = pickle.loads(pickle.dumps(kiln.Rewrite(nn.GELU(), replacement, randn(2, 3))))
    graph = kiln.graph(F.gelu, x, rewrites=[rewrite])
    assert "kiln.matmul" in [op.name for op in graph.ops]
    with torch.no_grad():
        assert_matches(kiln.compile(graph)(x), replacement(x))
        fast = torch.compile(
            nn.GELU(), backend="kiln", options={"rewrites": [rewrite], "strict": True}
        )
        assert_matches(fast(x), replacement(x))


def test_a_saved_rewrite(gelu, tmp_path):
    graph = ROOT / "test/Compatibility/Inputs/rewrite-v1/graph.mlir"
    for name in ["rule.mlir", "rule.MLIRBC"]:
        gelu.save(tmp_path / name)
        assert "constant 3.0" in run_tool("kiln-opt", graph, "--rewrites", tmp_path / name).stdout
    text = (tmp_path / "rule.mlir").read_text()
    (indented := tmp_path / "indented.mlir").write_text(textwrap.indent(text, " \t"))
    assert "constant 3.0" in run_tool("kiln-opt", graph, "--rewrites", indented).stdout
    damaged = {
        "is a rewrite of version 2, from a newer Kiln": re.sub(
            r"(?<!\.)version = 1", "version = 2", text
        ),
        "damaged kiln.rewrite attribute": text.replace("fixed_dims = []", "fixed_dims = [-3]"),
        "needs a @pattern and a @replacement": text.replace("@replacement", "@other"),
        "is IR, but no rewrite": text.replace("kiln.rewrite", "kiln.other"),
        "is not a rewrite that this Kiln can read": text[: len(text) // 2],
    }
    for message, edited in damaged.items():
        (bad := tmp_path / "bad.mlir").write_text(edited)
        assert message in run_tool("kiln-opt", graph, "--rewrites", bad, status=1).stderr


BAD = {
    "the pattern has 1 results, and the replacement 2": (torch.sin, lambda x: (x.sin(), x.cos())),
    r"result 0 is f32 \[2, 3\] in the pattern, and f32 \[3, 2\] in": (torch.sin, torch.t),
    "its result 0 is only an argument": (lambda x: x * 1, torch.sin),
    "random numbers": (torch.sin, torch.rand_like),
    "the replacement takes a tensor's value into Python": (torch.sin, lambda x: x * float(x.sum())),
    r"the pattern has the parameters \['weight', 'bias'\]": (nn.LayerNorm(3), torch.sin),
    "in the rewrite's replacement: .*tracing failed": (torch.sin, lambda x: x @ x),
}


@pytest.mark.parametrize("message", BAD)
def test_a_bad_rewrite_is_an_error(message):
    with pytest.raises(kiln.Error, match=message):
        kiln.Rewrite(*BAD[message], randn(2, 3))


def test_a_rewrite_from_an_earlier_release():
    saved = ROOT / "test/Compatibility/Inputs/rewrite-v1"
    done = run_tool("kiln-opt", saved / "graph.mlir", "--rewrites", saved / "tanh_gelu.mlirbc")
    assert "map tanh" in done.stdout
    assert "map erf" not in done.stdout


def run_example(name, folder, monkeypatch):
    assert (EXAMPLES / f"{name}.py").read_text() in (ROOT / "docs/rewriting.md").read_text()
    monkeypatch.chdir(folder)
    runpy.run_path(str(EXAMPLES / f"{name}.py"))
    return folder / f"{name}.mlirbc"


def compile_bert(model, inputs, form, flags):
    if form == "pt":
        return compile_program(model, *inputs, shapes=["batch,seq"] * 2, flags=flags)
    sizes = {0: torch.export.Dim.DYNAMIC, 1: torch.export.Dim.DYNAMIC}
    return exporting.compile_file(exporting.export(model, *inputs, sizes=(sizes, sizes)), *flags)


@pytest.fixture(scope="module")
def add_norm_library(tmp_path_factory):
    library = tmp_path_factory.mktemp("kernels") / "libadd_norm.so"
    run_tool(
        "cc",
        "-O2",
        "-shared",
        "-fPIC",
        f"-I{ROOT}/include",
        EXAMPLES / "AddNorm.c",
        "-lm",
        "-o",
        library,
    )
    return library


@pytest.mark.parametrize("form", ["pt", "pt2"])
def test_the_manuals_rewrites_in_bert(form, add_norm_library, tmp_path, monkeypatch):
    config = hf.BertConfig(**SMALL)
    model = masked_lm(config).eval()
    rewrites = [run_example(name, tmp_path, monkeypatch) for name in ["tanh_gelu", "add_norm"]]
    compiled = compile_bert(model, padded_batch(config, 9, 6), form, flags_of(rewrites))
    # The head has a GELU too, and the embeddings an addition before their norm.
    assert compiled.log.count("applied gelu") == config.num_hidden_layers + 1
    assert compiled.log.count("applied add_norm") == 2 * config.num_hidden_layers + 1

    in_tanh_form = masked_lm(hf.BertConfig(**SMALL, hidden_act="gelu_pytorch_tanh")).eval()
    in_tanh_form.load_state_dict(model.state_dict())
    inputs = padded_batch(config, 5, 12, 3)
    with torch.no_grad():
        assert_matches(
            kiln.load(compiled.path, kernels=[add_norm_library])(*inputs), in_tanh_form(*inputs)
        )


@pytest.mark.pretrained
@pytest.mark.parametrize("form", ["pt", "pt2"])
def test_the_manuals_rewrites_in_pretrained_bert(form, add_norm_library, tmp_path, monkeypatch):
    model, inputs = load(BERT)
    rewrites = [run_example(name, tmp_path, monkeypatch) for name in ["tanh_gelu", "add_norm"]]
    compiled = compile_bert(model, inputs, form, flags_of(rewrites))
    assert compiled.log.count("applied gelu") == 13
    assert compiled.log.count("applied add_norm") == 25
    monkeypatch.setattr(F, "gelu", functools.partial(F.gelu, approximate="tanh"))
    with torch.no_grad():
        expected = load(BERT)[0](*inputs)
    assert_matches(kiln.load(compiled.path, kernels=[add_norm_library])(*inputs), expected)


def test_a_kernel_gets_only_what_its_examples_had(add_norm_library, tmp_path, monkeypatch):
    def block(x, residual, weight, bias):
        total = residual + x
        return total.sin() + F.layer_norm(total, [4], weight, bias, 1e-12) + total

    shapes = [(2, 3, 4), (3, 4), (4,), (4,)]
    cases = [
        (block, *(randn(shape, dtype=dtype) for shape in shapes))
        for dtype in (torch.float32, torch.float64)
    ]
    model = Cases(cases)
    flags = flags_of([run_example("add_norm", tmp_path, monkeypatch)])
    compiled = compile_program(model, *model.inputs, flags=flags)
    assert compiled.log.count("applied add_norm") == 1
    assert "is f64, and the rewrite holds only for f32" in compiled.log
    fast = kiln.load(compiled.path, kernels=[add_norm_library])
    assert_matches(fast(*model.inputs), model(*model.inputs))
