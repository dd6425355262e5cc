"""The runtime on artifacts from the compiler, through kiln.compile."""

import copy
import os
import pickle
from collections import UserDict, namedtuple
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import kiln
import pytest
import torch
from oracle import assert_matches, run_tool
from safetensors.torch import load_file, save_file
from torch import nn
from toy import raises


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(50, 24)
        self.first, self.second = nn.Linear(24, 24), nn.Linear(24, 24)
        self.head = nn.Linear(24, 50, bias=False)
        self.head.weight = self.embed.weight
        self.unused = nn.Linear(3, 3)
        self.register_buffer("offset", torch.linspace(0, 1, 24), persistent=False)

    def forward(self, ids, scale):
        hidden = self.second(self.first(self.embed(ids) + self.offset).relu())
        return self.head(hidden) * scale


class Wrapper(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, image):
        return self.model(image)


def conv_net():
    net = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Conv2d(8, 5, 1))
    for name, value in net[1].state_dict().items():
        if name != "num_batches_tracked":
            value.uniform_(0.5, 2)
    return net.eval()


INPUTS = (torch.tensor([[1, 49, 7], [0, 7, 20]]), torch.full((1,), 0.5))
IMAGE = torch.linspace(-2, 2, 3 * 9 * 9).reshape(1, 3, 9, 9)


@pytest.fixture(scope="module")
def tied_file(tmp_path_factory):
    """Two layers start with equal bytes, which the artifact stores once."""
    torch.manual_seed(1)
    module, path = Tied().eval(), tmp_path_factory.mktemp("tied") / "tied.kiln"
    module.second.load_state_dict(module.first.state_dict())
    kiln.compile(module, INPUTS).save(path)
    return module, path


@pytest.fixture
def tied(tied_file):
    module, path = tied_file
    return copy.deepcopy(module), kiln.load(path)


def test_inputs_are_named_after_the_arguments(tied):
    module, fast = tied
    assert_matches(fast(scale=INPUTS[1], ids=INPUTS[0]), module(*INPUTS))


def test_examples_by_name_may_be_in_any_order(capsys):
    module = Tied().eval()
    fast = kiln.compile(module, {"scale": INPUTS[1], "ids": INPUTS[0]})
    assert capsys.readouterr().err == ""
    assert_matches(fast(*INPUTS), module(*INPUTS))


def test_tied_weights_are_one_parameter(tied):
    names = [{p["name"], *p["aliases"]} for p in tied[1].describe()["parameters"]]
    assert {"embed.weight", "head.weight"} in names
    assert {"first.weight"} in names and {"second.weight"} in names


def test_a_whole_state_dict(tied):
    other, fast = Tied().eval(), tied[1]
    fast.load_state_dict(other.state_dict())
    assert_matches(fast(*INPUTS), other(*INPUTS))


@pytest.mark.parametrize("name", ["embed.weight", "head.weight", "second.weight", "unused.bias"])
def test_one_parameter_alone(tied, name):
    module, fast = tied
    fast.load_state_dict({name: module.state_dict()[name].normal_(std=0.3)}, strict=False)
    assert_matches(fast(*INPUTS), module(*INPUTS))


def test_errors_leave_the_model_working(tied):
    module, fast = tied
    ids, scale = INPUTS
    with raises("are tied"):
        fast.load_state_dict(
            {"embed.weight": torch.ones(50, 24), "head.weight": torch.zeros(50, 24)}
        )
    with raises("'first.weight' has the wrong shape"):
        fast.load_state_dict({"first.weight": torch.ones(24, 25)})
    with raises("no parameter named 'third.weight'"):
        fast.load_state_dict({"third.weight": torch.ones(24, 24)})
    with raises("'ids' has the wrong shape"):
        fast(ids[:1], scale)
    with raises("'scale' has the wrong dtype"):
        fast(ids, scale.double())
    with raises("index 50"):
        fast(ids + 1, scale)
    assert_matches(fast(*INPUTS), module(*INPUTS))


def test_an_artifact_without_weights_keeps_its_buffers(tied, tmp_path):
    tied[1].save(tmp_path / "bare.kiln", weights=False)
    other, bare = Tied().eval(), kiln.load(tmp_path / "bare.kiln")
    bare.load_state_dict(other.state_dict())
    assert_matches(bare(*INPUTS), other(*INPUTS))


def test_a_damaged_artifact(tied_file, tmp_path):
    contents, path = tied_file[1].read_bytes(), tmp_path / "damaged.kiln"
    for offset in range(0, len(contents), len(contents) // 50):
        path.write_bytes(contents[:offset] + bytes([contents[offset] ^ 4]) + contents[offset + 1 :])
        with raises("damaged"):
            kiln.load(path)


def test_binding_through_batch_norm_folding(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    kiln.compile(Wrapper(conv_net()).eval(), IMAGE).save("old.kiln")
    other = conv_net()
    save_file(other.state_dict(), "weights.st")
    save_file({"image": IMAGE}, "in.st")
    run_tool(
        "kiln-run", "old.kiln", "--weights=weights.st", "--weights-prefix=model.", "--save=new"
    )
    run_tool("kiln-run", "new", "--inputs=in.st", "--outputs=out.st")
    assert_matches(load_file("out.st")["output0"], other(IMAGE))

    # The norm's statistics are kept, so the folded weight can be rebuilt without them.
    fast = kiln.load("new")
    fast.load_state_dict(
        {"model.0.weight": other[0].weight.detach().normal_(std=0.2)}, strict=False
    )
    assert_matches(fast(IMAGE), other(IMAGE))


def test_nested_inputs_and_outputs():
    def program(pair, batch):
        return (
            pair.left + batch["b"],
            {"low": pair[1] - batch["a"], "high": pair[0]},
            [batch["a"] * 2],
        )

    pair = namedtuple("Pair", "left right")(torch.randn(4), torch.randn(4))
    batch = {"b": torch.randn(4), "a": torch.randn(4)}
    fast = kiln.compile(program, (pair, batch))
    result = fast(pair, dict(reversed(batch.items())))
    assert [type(part) for part in (result, *result[1:])] == [tuple, dict, list]
    assert_matches(result, program(pair, batch))
    assert_matches(fast(batch=batch, pair=pair), result)


def test_inputs_that_nest_otherwise_are_refused():
    x, y, z = torch.randn(3, 2)
    fast = kiln.compile(lambda a, b: sum(a) - sum(b), ([x, y], [z]))
    assert_matches(fast(x, y, z), x + y - z)
    for a, b in [([x], [y, z]), ([x, y, z], []), ([x, None, y], [z]), ([[x, y]], [z])]:
        with raises("compiled for other nesting"):
            fast(a, b)


@pytest.mark.parametrize("text", ["none", '"quoted"'])
def test_a_string_example_keeps_its_value(text):
    @torch.jit.script
    def program(x, text: str | None):
        return x * (-1 if text is None else len(text))

    x = torch.ones(2)
    assert_matches(kiln.compile(program, (x, text))(x, text), program(x, text))


def test_tracing_leaves_a_written_parameter_alone():
    class Doubling(nn.Module):
        def __init__(self):
            super().__init__()
            self.scale = nn.Parameter(torch.ones(2), requires_grad=False)

        def forward(self, x):
            return x * self.scale.mul_(2)

    module, x = Doubling(), torch.randn(2)
    assert_matches(kiln.compile(module, x)(x), 2 * x)
    assert module.scale.tolist() == [1, 1]


class Keywords(nn.Module):
    """Has the kind of signature that Hugging Face's models have."""

    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(9, 4)
        self.register_buffer("calls", torch.zeros(1))

    def forward(self, ids=None, mask=None, kinds=None, use_cache=True, **more):
        result = {"states": self.embed(ids) * more.get("scale", 1) + kinds[..., None] * 2}
        return result | ({"past_key_values": object()} if use_cache else {})

    def count(self, step):
        return self.calls.add_(step / 2) * 1


def test_a_traced_model_is_called_as_the_original_is():
    module, ids, kinds = Keywords(), torch.tensor([[1, 8, 2]]), torch.tensor([[0, 1, 1]])
    examples = UserDict(scale=3, kinds=kinds.numpy(), use_cache=False, ids=ids)
    fast = kiln.compile(module, examples, input=["kinds:1,n", "ids:1,n"], dim={"n": [1, 5]})
    assert {entry["name"] for entry in fast.describe()["parameters"]} == module.state_dict().keys()
    expected = module(ids, None, kinds, False, scale=3)
    for call in [fast, pickle.loads(pickle.dumps(fast.forward))]:
        assert_matches(call(**examples), expected)
        assert_matches(call(ids, None, kinds, False), expected)
        with raises("'mask' was fixed as None .* cannot be a tensor"):
            call(ids, kinds)
        with raises("'kinds' was compiled as an input, so it cannot be None"):
            call(ids, None, None, kinds)
        with raises("'scale' was fixed as 3 .* cannot be 4"):
            call(ids, kinds=kinds, scale=4)


def test_tracing_a_closure_leaves_the_state_alone_and_keeps_the_default_dtype():
    module, step = Keywords(), torch.tensor([3])
    torch.set_default_dtype(torch.float64)
    try:
        fast = kiln.compile(lambda step: (module.count(step), step / 7), step)
        assert module.calls == 0
        for _ in range(2):
            assert_matches(fast(step), (module.count(step), step / 7))
    finally:
        torch.set_default_dtype(torch.float32)


def test_a_scripted_models_strings_are_fixed_and_its_numbers_are_not():
    @torch.jit.script
    def program(x, mode: str, times: int, bias: float = 0.5):
        return (x.neg() if mode == "negate" else x) * times + bias

    x = torch.randn(3)
    fast = kiln.compile(program, (x, "negate", 2))
    assert_matches(fast(x, "negate", 5, 0.5), program(x, "negate", 5))
    with raises("'mode' was fixed as 'negate'"):
        fast(x, "keep", 5)


@pytest.mark.parametrize(
    ("program", "examples", "options", "message"),
    [
        (Keywords(), {"ids": INPUTS[0] % 9, "kinds": INPUTS[0]}, {}, "pass use_cache=False"),
        (Keywords(), IMAGE, {"method": "encode"}, "no method 'encode'"),
        (Keywords().state_dict(), IMAGE, {}, "not OrderedDict"),
        (lambda x: {"last": x, "all": (x, x)}, IMAGE, {}, "return a tuple"),
        (lambda x, cache: x, (IMAGE, nn.ReLU()), {}, "'cache' is of type ReLU"),
        (Tied(), {"batch": IMAGE}, {}, "put it in a tuple"),
        (nn.Linear(2, 2), IMAGE, {}, "tracing failed: RuntimeError: mat1"),
        (nn.ReLU(), IMAGE, {"emit": "asm"}, "no option 'emit'"),
        (nn.ReLU(), IMAGE, {"calibrate": [IMAGE]}, "cannot take tensors"),
    ],
)
def test_what_cannot_be_compiled(program, examples, options, message):
    with raises(message):
        kiln.compile(program, examples, **options)


def test_a_file_with_options(tmp_path):
    module, path = nn.Linear(4, 3).eval(), tmp_path / "linear.pt"
    torch.jit.trace(module, torch.randn(2, 4)).save(path)
    x = torch.randn(5, 4)
    assert_matches(kiln.compile(path, x.numpy())(input=x), module(x))
    fast = kiln.compile(path, input=["x:batch,4:f32"], dim={"batch": (1, 8)}, threads=1)
    assert_matches(fast(x=x), module(x))
    with raises("outside its bounds 1..8"):
        fast(torch.randn(9, 4))
    run_tool("kiln-import", path, "-o", tmp_path / "linear.mlir")
    assert_matches(kiln.compile(tmp_path / "linear.mlir", x[:2])(x[:2]), module(x[:2]))


def test_reloading_a_recompiled_file_gives_the_new_code(tmp_path):
    x, path = torch.randn(3), tmp_path / "model.kiln"
    for program in [lambda x: x + 1, lambda x: x * 3]:
        kiln.compile(program, x).save(path)
        assert_matches(kiln.load(path)(x), program(x))


def test_the_compilers_message_becomes_the_exception(tmp_path):
    with raises("absent.pt"):
        kiln.compile(tmp_path / "absent.pt", torch.ones(1))


def test_a_second_size_shows_up_a_branch_that_the_trace_baked_in():
    def program(ids, x):
        return x[ids] * (2 if ids.size(0) > 3 else 1)

    inputs, names = (torch.tensor([1, 0, 1]), torch.randn(2, 4)), ["ids:n:i64", "x:2,4"]
    with raises("differs from the module at n=4: output0 has other values"):
        kiln.compile(program, inputs, input=names)
    assert_matches(
        kiln.compile(program, inputs, input=names, dim={"n": (1, 3)})(*inputs), program(*inputs)
    )


def test_what_a_trace_may_have_missed_gets_a_warning():
    class Counting(Keywords):
        def forward(self, x):
            self.calls, self.last = self.calls + 1, x
            return (x > 0).sum() + len(x)

    with pytest.warns(UserWarning) as caught:
        kiln.compile(Counting(), torch.ones(3), input="x:n")
    ours = [str(entry.message) for entry in caught if entry.category is UserWarning]
    assert "assigns to ['calls', 'last']" in ours[0]
    assert "output0 differs from the module's at n=4" in ours[1]
    assert {entry.filename for entry in caught if entry.category is UserWarning} == {__file__}


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def test_eight_threads_make_ten_thousand_calls_in_flat_memory():
    module = nn.Sequential(nn.Linear(16, 64), nn.GELU(), nn.LayerNorm(64), nn.Linear(64, 8)).eval()
    fast = kiln.compile(module, torch.randn(2, 16), input="x:rows,16", threads=1)
    inputs = [torch.randn(rows, 16).numpy() for rows in (0, 1, 7, 33, 200)]
    results = [fast(x) for x in inputs]
    assert_matches(results, [module(torch.from_numpy(x)) for x in inputs])

    def serve(calls):
        return all((fast(inputs[i % 5]) == results[i % 5]).all() for i in range(calls))

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(serve, [100] * 8))
        before = resident_bytes()
        assert all(pool.map(serve, [1250] * 8))
    assert resident_bytes() - before < 4 << 20
