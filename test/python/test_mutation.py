"""Writes to tensors, through views, in control flow, and to state."""

import pytest
import torch
from oracle import Case, as_tests, assert_matches, compile_program, refuses
from torch import Tensor, nn

CASES = {}
GRID = torch.arange(12.0).view(3, 4) - 4


def scripted(program):
    """Registers a function of a matrix, which is run with a positive sum and a negative one."""
    CASES[program.__name__] = Case(program, GRID, script=True, also=[(-GRID,)])
    return program


def traced_too(program):
    CASES[f"{program.__name__}_traced"] = Case(program, GRID, also=[(-GRID,)])
    return scripted(program)


def named_too(program):
    CASES[f"{program.__name__}_named"] = Case(
        program, GRID, script=True, shapes=["n,4"], also=[(-GRID.repeat(2, 1),)]
    )
    return traced_too(program)


@named_too
def views_see_later_writes(x):
    y = x + 1
    row, column = y[1], y[:, 2]
    y.mul_(2)
    row.add_(100)
    return y, row, column


@named_too
def write_through_a_chain_of_views(x):
    y = x.clone()
    y.t()[::2].unsqueeze(0)[..., 1:].neg_()
    y.view(-1)[3:7] = 9
    return y


@named_too
def writes_to_an_input(x):
    before = x.clone()
    x[0] = x[1] * 2
    x[x > 3] = 0
    return before, x[0]


@named_too
def parts_of_a_split(x):
    y = x * 1
    a, b = y.chunk(2, 1)
    a += b
    b.zero_()
    return y, a


@named_too
def chunk_of_a_named_size(x):
    first = x.chunk(2)[0]
    x[::2] = 2
    first[:, 1:].mul_(3)
    return first * 1


@named_too
def out_argument(x):
    y = torch.zeros_like(x)
    torch.add(x[0], x[1], out=y[2])
    return y


@traced_too
def reshape_is_a_view_only_if_it_can_be(x):
    y = x + 0
    y.reshape(-1)[0] = 50
    y.t().reshape(-1)[1] = 60
    y[:, :2].reshape(3, 2, 1)[2] = 70
    y[:, :2].flatten()[0] = 80
    y[:, ::2].flatten()[1] = 90
    return y


@traced_too
def contiguous_and_to_copy_only_if_they_must(x):
    y = x + 0
    y.contiguous()[0] = 1
    y.t().contiguous()[1] = 2
    y.float()[2] += 3
    y.double()[2] += 4
    y.detach()[1, 1] = 5
    return y


@traced_too
def in_place_result_keeps_the_targets_dtype(x):
    half, whole = x.half(), x.to(torch.int16)
    half[1:].mul_(x[0] / 3)
    half.div_(7)
    whole += x.long() * 20000
    return half, whole


@traced_too
def expanded_view_sees_a_write(x):
    row = x[0].clone()
    wide = row.expand(2, 4)
    row += 1
    return wide * 1


@traced_too
def shape_changes_in_place(x):
    y = x + 1
    same = [y]
    y.unsqueeze_(0).transpose_(1, 2)
    y[0, 1] = 0
    return same[0]


def constant_is_made_anew_by_each_call(x):
    total, untouched = torch.tensor([1.0, 2.0]), torch.tensor([-4.0, 2.0])
    total[0] = x[0, 0]
    return total, untouched * 2


CASES["constant"] = Case(constant_is_made_anew_by_each_call, GRID, also=[(-GRID,)])


@scripted
def write_in_a_branch(x):
    y = x + 1
    row = y[0]
    if bool(x.sum() > 0):
        y[:, 1] = 7
    else:
        x.add_(row)
    return row * 2, y


@scripted
def write_in_a_loop(x):
    y = torch.zeros(3, 4)
    last = y[2]
    for i in range(int(x[0, 0].abs()) + 1):
        y[i % 3] += x[i % 3] + last
        if i == 1:
            x *= 2
    return y


@scripted
def write_to_a_tensor_that_a_branch_chose(x):
    other = x * 10
    chosen = x if bool(x.sum() > 0) else other
    chosen[0] += 1
    other[1] = 5
    x[2] = 6
    return chosen * 1, other


@scripted
def write_to_a_view_that_a_branch_chose(x):
    y = x + 1
    chosen = y[0] if bool(x.sum() > 0) else y[:, 1:][2]
    chosen.mul_(3)
    y += 1
    return y, chosen


@scripted
def write_to_what_may_be_new(x):
    y = x
    if bool(x.sum() > 0):
        y = x.relu()
    y += 1
    return y


@scripted
def write_after_a_loop_that_may_not_run(x):
    y = x
    for _ in range(int(x[0, 0])):
        y = y * 2
    y.sub_(1)
    return y


@scripted
def write_to_a_variable_that_the_loop_rebinds(x):
    y = x.clone()
    for _ in range(int(x[0, 0])):
        y += x
        y = y.flip(0)
    return y


@scripted
def write_to_each_iterations_own_tensor(x):
    y = x.clone()
    outputs = []
    for _ in range(int(x[0, 0].abs())):
        new = y * 2
        new.sub_(1)
        outputs.append(new - y)
        y = new
    return torch.stack(outputs)


test_program = as_tests(CASES)


def write_to_a_list_item(x):
    outputs = []
    for _ in range(int(x[0, 0])):
        x += 1
        outputs.append(x)
    return torch.stack(outputs)


def write_through_expand(x):
    x[0].expand(2, 4)[1].add_(1)
    return x


def write_through_an_unknown_layout(x):
    y = torch.pow(2, x.t())
    y.reshape(-1)[0] = 1
    return y


@pytest.mark.parametrize(
    ("program", "message"),
    [
        (write_to_a_list_item, "may share its memory"),
        (write_through_expand, "show an element more than once"),
        (write_through_an_unknown_layout, "may share its memory"),
    ],
)
def test_what_cannot_be_followed_is_refused(program, message):
    refuses(rf"test_mutation.py:\d+:\d+: error: .*{message}", program, GRID, script=True)


class Stream(nn.Module):
    history: list[Tensor]
    previous: Tensor | None

    def __init__(self):
        super().__init__()
        self.mix = nn.Linear(4, 4)
        self.register_buffer("total", torch.ones(2, 4))
        self.register_buffer("cache", torch.zeros(0))
        self.calls = 0
        self.level = 0.25
        self.is_fresh = True
        self.previous = None
        self.history = []
        self.lengths = [7]

    def forward(self, x):
        self.total[0] += self.mix(x).sum(0)
        self.cache = x if self.is_fresh else torch.cat([self.cache, x])
        previous = self.previous
        change = x.sum(0) if previous is None else x.sum(0) - previous
        self.previous = x.sum(0)
        self.history.append(x * self.level)
        self.lengths.append(x.size(0))
        self.calls += 1
        self.level *= 2
        self.is_fresh = False
        return change, self.cache.flatten(), torch.cat(self.history), self.calls

    @torch.jit.export
    def summary(self):
        return self.total * 1, torch.tensor(self.lengths), self.level

    @torch.jit.export
    def forget(self):
        self.cache = torch.zeros(0)
        self.total.zero_()
        self.previous = None
        self.history.clear()
        self.is_fresh = True


def test_methods_share_state_that_can_be_reset():
    flags = ["--method=forward", "--input=x:n,4", "--method=summary", "--method=forget"]
    model = compile_program(Stream(), script=True, flags=flags).model
    for _ in range(2):
        torch.manual_seed(0)
        reference = Stream().requires_grad_(False)
        for step in [2, 1, "summary", 3, "forget", "summary", 1, 2, "summary"]:
            method, inputs = (
                (step, []) if step in ("summary", "forget") else ("forward", [GRID[:step]])
            )
            assert_matches(model.method(method)(*inputs), getattr(reference, method)(*inputs))
        model.reset_state()


def test_traced_buffer_is_state():
    class Average(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("mean", torch.zeros(4))

        def forward(self, x):
            return x - self.mean.mul_(0.5).add_(x.mean(0))

    traced = torch.jit.trace(Average(), GRID, check_trace=False)
    compiled = compile_program(traced, GRID)
    for x in (GRID, -GRID, GRID):
        assert_matches(compiled(x), traced(x))
    assert [state["name"] for state in compiled.model.describe()["state"]] == ["mean"]
