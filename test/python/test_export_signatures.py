"""What an export says of its inputs and results, and what the user may change."""

import collections
import dataclasses
import json
import pickle

import kiln
import pytest
import torch
from exporting import both_forms, compile_file, edit_json, export, refusal
from oracle import assert_matches, compare, run_tool
from torch import nn
from torch.export import Dim

pytestmark = pytest.mark.usefixtures("no_grad")

Pair = collections.namedtuple("Pair", "left right")


@dataclasses.dataclass
class Record:
    values: torch.Tensor
    total: torch.Tensor


torch.export.register_dataclass(Record, serialized_type_name="signatures.Record")


def inputs_of(compiled):
    return {spec["name"]: spec["shape"] for spec in compiled.model.describe()["inputs"]}


@pytest.fixture(scope="module")
def related():
    def program(x, y, z):
        return x.sum(0) * y.sum() * z.sum()

    n, half = Dim("n", min=3, max=9), Dim("half", max=5)
    sizes = {"x": {0: n}, "y": {0: n + 1}, "z": {0: 2 * half + 1}}
    return export(program, torch.ones(4, 2), torch.ones(5), torch.ones(7), sizes=sizes)


@pytest.mark.parametrize(
    ("sizes", "message"),
    [
        ((2, 3, 7), "3"),
        ((10, 11, 7), "9"),
        ((4, 4, 7), "'y'"),
        ((4, 5, 6), r"exported for z.size\(0\) == .*z.size\(0\) is 6"),
        ((4, 5, 13), "11|5"),
    ],
)
def test_ranges_and_relations_are_checked(related, sizes, message):
    compiled = compile_file(related)
    assert compiled(torch.ones(9, 2), torch.ones(10), torch.ones(11)).tolist() == [990, 990]
    with pytest.raises(kiln.Error, match=message):
        compiled(torch.ones(sizes[0], 2), torch.ones(sizes[1]), torch.ones(sizes[2]))


def test_inputs_can_be_renamed_and_narrowed(related):
    assert inputs_of(compile_file(related, "--input", "x:rows,2"))["y"] == ["rows + 1"]
    flags = ["--input=a:n,2", "--input=b:n+1:f32", "--input=c:3", "--dim=n=..5"]
    compiled = compile_file(related, *flags)
    assert inputs_of(compiled) == {"a": ["n", 2], "b": ["n + 1"], "c": [3]}
    assert compiled.model.describe()["methods"][0]["sizes"] == [{"name": "n", "min": 3, "max": 5}]
    assert list(inputs_of(compile_file(related, "--input=last=z:k"))) == ["x", "y", "last"]
    assert "at 2, so w can be nothing else" in compile_file(related, "--input=x:n,w").log


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--input=x:n,3", "fixed size 1 of 'x' at 2, so it cannot be 3"),
        ("--input=x:n", "with 2 dimensions"),
        ("--input=x:n,2:f16", "was exported as f32"),
        ("--input=x:20,2", "exported for x.size(0) <= 9, but x.size(0) is 20"),
        ("--input=x:4,2 --input=y:4", "exported for y.size(0) == x.size(0) + 1"),
        ("--input=x:n,2 --dim=n=1..20", "exported for 3..9, which can only be narrowed"),
        ("--dim=n=3..4", "no input has a size of that name"),
        ("--input=a:4,2", "cannot tell which input 'a' is"),
        ("--input=a=xx:4,2", "has no input 'xx'"),
        ("--input=x:4,2 --input=a=x:4,2", "two inputs are given for 'x'"),
        ("--input=y=x:4,2", "two inputs are called 'y'"),
        ("--const=x=1", "only an int can be fixed"),
        ("--const=k=1", "has no such input"),
        ("--method=encode", "only the method 'forward'"),
    ],
)
def test_flags_that_contradict_the_file(related, flags, message):
    assert message in refusal(related, *flags.split())


def decides(batch, *more):
    x = batch["a.b"]
    if x.size(0) % 3 == 0 and max(x.size(1), more[0].size(0)) / 2 < 4.5:
        return x * 2
    return x


@both_forms
def test_guards_are_checked(core):
    sizes = ({"a.b": {0: Dim.AUTO, 1: Dim.AUTO}}, ({0: Dim.AUTO},))
    path = export(decides, {"a.b": torch.ones(6, 4)}, torch.ones(3), sizes=sizes, core=core)
    compiled = compile_file(path, "--verify")
    compare(compiled, decides, {"a.b": torch.ones(9, 8)}, torch.ones(1))
    with pytest.raises(kiln.Error, match=r"% 3 == 0, but batch.a.b.size\(0\) is 7"):
        compiled(torch.ones(7, 4), torch.ones(3))
    with pytest.raises(kiln.Error, match="exported for max"):
        compiled(torch.ones(6, 4), torch.ones(9))
    assert (
        "assumes batch.a.b.size(0) % 3 == 0" in run_tool("kiln-import", path, "--describe").stdout
    )


@pytest.mark.parametrize(
    ("guard", "value"),
    [
        ("-L['x'].size()[0] // 2 == -3", True),
        ("2 ** 3 ** 2 - L['x'].size()[0] - 7 == 500", True),
        ("not L['x'].size()[0] > 5 and (L['x'].size()[0] << 1) % 4 == 2", True),
        ("math.ceil(L['x'].size()[0] / 2) * 2 == L['x'].size()[0] or False", False),
        ("math.trunc(torch.sym_float(L['flat_args'][0].size()[0]) * 1.5e+0) != 7", False),
        ("Equality(Mod(Max(Integer(2), L['x'].size()[0], 1), Integer(3)), round(2.5))", True),
    ],
)
def test_guards_mean_what_they_do_in_python(guard, value):
    path = export(lambda x: x + 1, torch.ones(5), sizes=({0: Dim.AUTO},))
    compiled = compile_file(edit_json(path, lambda model: model["guards_code"].append(guard)))
    if value:
        assert compiled(torch.ones(5)).sum() == 10
    else:
        with pytest.raises(kiln.Error, match="exported for"):
            compiled(torch.ones(5))


class Nested(nn.Module):
    def forward(self, x, pair, count, scale=2.0, *, extra, mode="a'\n"):
        y = x * scale + pair.left.sum() * pair.right + extra["bias"]
        return {"y": y, "rest": [Pair(x.size(0) * count, None), 3]}


def test_keywords_constants_and_nesting(tmp_path):
    model, x = Nested(), torch.randn(3)
    args, extra = (x, Pair(torch.ones(2), True), 4, 0.1), {"bias": torch.ones(())}
    sizes = {"x": None, "pair": Pair(None, None), "count": Dim.DYNAMIC, "scale": None}
    sizes |= {"extra": {"bias": None}, "mode": None}
    kwargs = {"extra": extra, "mode": "a'\n"}
    kiln.compile(torch.export.export(model, args, kwargs, dynamic_shapes=sizes)).save(
        tmp_path / "a"
    )
    fast = kiln.load(tmp_path / "a")
    result = fast(x, args[1], 5, 0.1, **kwargs)
    assert_matches(result, model(x, args[1], 5, 0.1, **kwargs))
    assert result["rest"][0].left == 15
    assert_matches(fast(extra=extra, count=4, pair=args[1], x=x), model(*args, **kwargs))
    with pytest.raises(kiln.Error, match=r"'scale' was fixed as 0\.1"):
        fast(x, args[1], 5, 0.2, **kwargs)
    with pytest.raises(kiln.Error, match=r"'pair\.right' was fixed as True"):
        fast(x, Pair(torch.ones(2), False), 5, 0.1, **kwargs)
    with pytest.raises(kiln.Error, match="'mode' was fixed"):
        fast(*args, extra=extra, mode="b")
    described = json.loads(run_tool("kiln-run", tmp_path / "a", "--describe").stdout)
    assert described["methods"][0]["fixed"]["scale"] == "0.1"


def test_an_int_can_be_fixed():
    path = export(lambda x, n, k: x * n * k, torch.ones(2), 4, 0.5, sizes=(None, Dim.DYNAMIC, None))
    compiled = compile_file(path, "--const=n=6", "--const=k=0.50", "--verify")
    assert compiled(torch.ones(2)).tolist() == [3, 3]
    assert "fixed it as 0.5, so it cannot be 2" in refusal(path, "--const=k=2")


class Summarise(nn.Module):
    def forward(self, record, weight=None):
        return Record(record.values * weight, record.total + record.values.sum())

    def split(self, x):
        return Pair(x.max(0), collections.OrderedDict(low=x.min()))


def test_results_and_arguments_have_the_models_own_types():
    model, record, weight = Summarise(), Record(torch.ones(3), torch.ones(())), torch.ones(1) * 2
    fast = kiln.compile(torch.export.export(model, (record,), {"weight": weight}))
    for each in (fast, pickle.loads(pickle.dumps(fast))):
        result = each(record, weight=weight)
        assert type(result) is Record
        assert (result.values.tolist(), result.total.item()) == ([2, 2, 2], 4)


@pytest.mark.parametrize("options", [{}, {"dynamic_shapes": {"x": {0: Dim("rows")}}}])
def test_results_of_a_module_have_its_own_types(options):
    x = torch.randn(3, 2)
    result = kiln.compile(Summarise().split, x, **options)(x)
    assert (type(result), type(result.right)) == (Pair, collections.OrderedDict)
    assert_matches(result.left.values, x.amax(0))


@pytest.mark.parametrize("by_export", [False, True])
def test_hugging_face_outputs(by_export):
    import transformers as hf

    config = hf.BertConfig(
        vocab_size=50, hidden_size=16, num_hidden_layers=1, num_attention_heads=2
    )
    model, ids = hf.BertModel(config).eval(), torch.randint(50, (2, 5))
    batch, seq = Dim("batch"), Dim("seq", max=512)
    options = {"dynamic_shapes": {"input_ids": {0: batch, 1: seq}}} if by_export else {}
    fast = kiln.compile(model, {"input_ids": ids}, **options)
    result, expected = fast(ids), model(ids)
    assert type(result) is type(expected)
    assert result.last_hidden_state is result[0] is result["last_hidden_state"]
    assert_matches(result, expected)
    assert fast.describe()["inputs"][0]["shape"] == (["batch", "seq"] if by_export else [2, 5])


def test_an_exported_function_is_called_as_its_original_is():
    def program(x, plus=None, minus=None):
        return x + (0 if plus is None else plus) - 2 * minus, x.size(0) > 3

    x, y = torch.randn(2, 5)
    sizes = {"x": {0: Dim.AUTO}, "minus": {0: Dim.AUTO}}
    fast = kiln.compile(program, {"x": x, "minus": x}, dynamic_shapes=sizes)
    assert_matches(fast(x, None, y), program(x, None, y))
    assert fast(x[:2], minus=y[:2])[1] is False
    with pytest.raises(kiln.Error, match="'plus' was fixed as None"):
        fast(x, y)


@both_forms
def test_a_squeezed_result_has_the_recorded_rank(core):
    path = export(lambda x: x.squeeze() + 1, torch.ones(3, 1), sizes=({0: Dim("n")},), core=core)
    compiled = compile_file(path)
    assert compiled(torch.ones(2, 1)).tolist() == [2, 2]
    with pytest.raises(kiln.Error, match=r"with 1 dimensions, but a squeeze .* leaves 0"):
        compiled(torch.ones(1, 1))


def test_dynamic_shapes_need_python(related):
    with pytest.raises(kiln.Error, match="dynamic_shapes needs a module"):
        kiln.compile(related, dynamic_shapes={})
    with pytest.raises(kiln.Error, match="exporting failed"):
        kiln.compile(lambda x: x.view(3), torch.ones(3), dynamic_shapes=({0: Dim("n")},))
