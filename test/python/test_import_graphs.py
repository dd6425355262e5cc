"""What the importer makes of parameters, attributes, control flow and source lines."""

import enum
import inspect

import torch
from importing import file_check, imported, refusal, save
from safetensors.torch import load_file
from torch import Tensor, nn


class Shared(nn.Module):
    def __init__(self):
        super().__init__()
        packed = torch.randn(4, 4)
        self.first = nn.Parameter(packed)
        self.head = nn.Linear(4, 4, bias=False)
        self.head.weight = self.first
        self.flipped = nn.Parameter(packed.t())
        self.tail = nn.Parameter(packed[2:])
        self.register_buffer("never read é", torch.tensor([True, False]))
        self.register_buffer("empty", torch.ones(0, 3))
        self.register_buffer("factor", torch.tensor(0.5, dtype=torch.float64))

    def forward(self, x):
        return (self.head(x) + self.flipped + self.tail[0]) * self.factor * 0.25


def test_parameters_keep_names_ties_and_values():
    module = Shared()
    path = save(torch.jit.trace(module, torch.ones(4, 4)))
    file_check(
        imported(path)[0],
        r"""
        CHECK: kiln.param @first names ["first"] = dense_resource<first>
        CHECK: kiln.param @flipped names ["flipped"] = dense_resource<flipped>
        CHECK: kiln.param @tail names ["tail"] = dense_resource<tail> : tensor<2x4xf32>
        CHECK: buffer names ["never read \C3\A9"]
        CHECK: kiln.param @head.weight names ["head.weight"] = dense_resource<first>
        CHECK: %[[QUARTER:.*]] = ts.constant float {{0.25|2.5.*e-01}}
        CHECK: ts.op "prim::NumToTensor.Scalar"(%[[QUARTER]])
        CHECK: ts.read @factor : !ts.tensor<[], f64>
        """,
    )
    weights = load_file(path.with_suffix(".weights.safetensors"))
    for name in ("first", "flipped", "tail", "empty", "factor"):
        assert torch.equal(weights[name], getattr(module, name))


def test_a_write_to_overlapping_buffers_is_refused():
    class Overlapping(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("whole", torch.zeros(4))
            self.register_buffer("part", self.whole[:2])

        def forward(self, x):
            self.part[0].add_(x)
            return self.whole

    assert "cannot write to 'part', which overlaps" in refusal(save(Overlapping()), "--input x:")


def test_a_frozen_file_has_only_constants():
    frozen = torch.jit.freeze(torch.jit.script(nn.Linear(4, 3).eval()))
    file_check(imported(save(frozen), "--input x:4")[0], "CHECK-COUNT-2: names [] = dense_resource")


class Stateful(nn.Module):
    def __init__(self):
        super().__init__()
        self.started = False
        self.device = torch.device("cuda:1")
        self.calls = 0
        self.steps = 0
        self.sizes = [2, 3]
        self.history = [1.0]

    def forward(self, x):
        if self.started:
            self.calls += 1
        if self.training:
            self.steps += 1
        self.started = True
        log = self.history if bool(x.sum()) else [2.0]
        log.append(3.0)
        shape = [self.steps]
        shape.extend(self.sizes)
        return torch.ones(shape, device=self.device)


def test_only_attributes_that_change_are_state():
    ir, _ = imported(save(Stateful()), "--input x:1")
    states = sorted(line.split()[1] for line in ir.splitlines() if "ts.state" in line)
    assert states == ["@calls", "@history", "@started"]
    assert "cuda" not in ir


class Mode(enum.Enum):
    FAST = 1
    SLOW = 2


class Box:
    def __init__(self, content: Tensor):
        self.content = content

    def doubled(self):
        return self.content * 2


class Scripted(nn.Module):
    def __init__(self):
        super().__init__()
        self.mode = Mode.SLOW

    def forward(self, x):
        with torch.no_grad():
            for _ in range(x.size(0)):
                if self.mode == Mode.FAST:
                    x = Box(x).doubled()
        return torch.jit.wait(torch.jit.fork(torch.neg, x))


def test_control_flow_classes_and_enums():
    file_check(
        imported(save(Scripted()), "--input x:n")[0],
        """
        CHECK: ts.loop
        CHECK: ts.op "aten::eq.str"
        CHECK: ts.if
        CHECK: %[[BOX:.*]] = ts.object "{{.*}}Box"
        CHECK: ts.set_attr %[[BOX]]["content"]
        CHECK: ts.get_attr %[[BOX]]["content"]
        CHECK-NOT: grad_enabled
        CHECK: %[[RESULT:.*]] = ts.op "aten::neg"
        CHECK-NEXT: return %[[RESULT]]
        """,
    )


def before(module, inputs: tuple[Tensor]) -> tuple[Tensor]:
    return (inputs[0].sin(),)


def after(module, inputs: tuple[Tensor], output: Tensor) -> Tensor:
    return output.cos()


def test_hooks_run_on_the_root_and_on_submodules():
    module = nn.Sequential(nn.Tanh())
    module.register_forward_pre_hook(before)
    module[0].register_forward_hook(after)
    ir, _ = imported(save(module), "--input x:1")
    file_check(ir, "CHECK: aten::sin\nCHECK: aten::tanh\nCHECK: aten::cos")


class Leaf(nn.Module):
    def forward(self, x):
        return nn.functional.relu(x).neg()


def test_locations_name_the_users_line_and_the_module():
    module = nn.Sequential(nn.Sequential(nn.Identity(), Leaf()))
    line = inspect.getsourcelines(Leaf.forward)[1] + 1
    # A scripted file does not record the line of a call to a function.
    for program, operator in ((torch.jit.trace(module, torch.ones(1)), "relu"), (module, "neg")):
        file_check(
            imported(save(program), "--input x:1")[0],
            f"""
            CHECK: "aten::{operator}"{{{{.*}}}} loc(#[[NAMED:loc[0-9]+]])
            CHECK: #[[LINE:loc[0-9]+]] = loc("{__file__}":{line}:
            CHECK: #[[NAMED]] = loc("0.1"(#[[LINE]]))
            """,
        )
