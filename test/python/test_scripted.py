"""Branches, loops, containers and exceptions in scripted code."""

from typing import NamedTuple

import kiln
import pytest
import torch
from oracle import Case, as_tests, check, compile_program, refuses
from torch import Tensor

CASES = {}
UP, DOWN = torch.tensor([3.0, -1.0, 0.5]), torch.tensor([-9.0, 0.25, 2.0])


def either_way(program):
    """Registers a function of a vector, which is run on one with a positive sum and one without."""
    CASES[program.__name__] = Case(program, UP, script=True, also=[(DOWN,), (DOWN * 0,)])


def any_length(program):
    """Registers a function of a matrix with 5, 1 and 2 rows."""
    first, *others = [torch.arange(3.0 * n).view(n, 3).cos() for n in (5, 1, 2)]
    CASES[program.__name__] = Case(
        program, first, script=True, shapes=["n,3"], also=[(x,) for x in others]
    )


@either_way
def branch_with_early_return(x):
    if bool(x.sum() > 0):
        return x * 2
    y = x - 1
    if bool(y.min() < -5):
        return y.abs()
    return y


@either_way
def branch_chooses_numbers(x):
    scale, count, flag = 0.5, 1, False
    if bool(x.sum() > 0):
        scale, count, flag = float(x[0]), 4, True
    return x * scale + count, torch.ones(count), scale, count, flag


@either_way
def branch_chooses_a_size(x):
    y = x[:2] if bool(x.sum() > 0) else torch.cat([x, x[x > 0]])
    return y + 1, y.size(0)


@either_way
def branch_chooses_a_rank(x):
    y = x.sum() if bool(x.sum() > 0) else x.expand(2, 3)
    return (y + 1).flatten(), y.dim()


@either_way
def branch_chooses_a_dtype(x):
    y = x.long() if bool(x.sum() > 0) else x
    return (y * 3).double(), y.is_floating_point()


@either_way
def branch_chooses_none(x):
    y: Tensor | None = None
    if bool(x.sum() > 0):
        y = x * 2
    if y is None:
        return x
    return x + y


@either_way
def branch_chooses_a_string(x):
    mode = "floor" if bool(x.sum() > 0) else "trunc"
    return torch.div(x, 2, rounding_mode=mode), mode == "floor"


@either_way
def branch_chooses_a_dimension(x):
    return torch.stack([x, x * 2, -x]).sum(1 if bool(x.sum() > 0) else 0)


@either_way
def branch_grows_a_list(x):
    parts = [x]
    if bool(x.sum() > 0):
        parts.append(x * 2)
    parts.append(-x)
    return torch.stack(parts), parts[1], len(parts)


@either_way
def many_branches_grow_a_list(x):
    kept = [x[0]]
    for i in range(9):
        if bool(x[i % 3] > i - 4):
            kept.append(x[i % 3] * i)
    return torch.stack(kept)


@either_way
def branch_changes_a_dict(x):
    table = {"a": x, "b": x + 1, "a": -x}  # noqa: F601
    if bool(x.sum() > 0):
        table["b"] = x * 5
        table["c"] = x * 7
    return table["a"], table["b"], table.get("c", x), "c" in table


@either_way
def conditions_short_circuit(x):
    positive = x[x > 0]
    if (positive.numel() > 0 and float(positive[0]) > 1) or bool(x[0] < -5):
        return x + 1
    return x


@either_way
def while_with_break_and_continue(x):
    steps = 0
    while bool(x.abs().max() > 0.1):
        x = x / 2
        steps += 1
        if steps % 2 == 0:
            continue
        if steps > 5:
            break
        x = x.flip(0)
    return x, steps


@either_way
def fixed_loop_with_a_return(x):
    for i in range(4):
        x = x + 1
        if bool(x.sum() > 4):
            return x, i
    return -x, -1


@either_way
def nested_run_time_loops(x):
    total = 0.0
    for i in range(int(x[0].abs())):
        for j in range(i):
            total += j * 0.5
            x = x + i
    return x, total


@either_way
def long_fixed_loop(x):
    for i in range(20000):
        x = x + i % 3 - 1
    return x


@either_way
def long_loop_that_indexes_a_list(x):
    parts = [x * i for i in range(3)]
    total = 0
    for i in range(10500):
        total += parts[i % 3].dim()
    return parts[total % 3]


@either_way
def loop_grows_a_tensor(x):
    tokens = x[:1]
    while tokens.size(0) < 7 and bool(tokens.sum() < 9):
        tokens = torch.cat([tokens, tokens[-1:] + 1])
    return tokens


@either_way
def loop_collects_numbers(x):
    found: list[int] = []
    for i in range(int(x.abs().sum())):
        if i % 3 != 1:
            found.append(i * i)
    return torch.tensor(found, dtype=torch.int64), len(found), sum(found)


@either_way
def item_gives_a_size(x):
    count = int(x[0].abs().item())
    return torch.arange(count), x.repeat(count), x[:count], x.nonzero(), x.masked_select(x > 0)


@either_way
def tensor_indexes_a_list(x):
    return [x, x * 2, x * 3][int(x.argmax())]


@either_way
def dead_branch_may_hold_anything(x):
    if x.dim() == 2:
        return torch.rand_like(x).to_sparse().to_dense()
    return x + 1


@either_way
def python_arithmetic(x):
    a, b = int(x[0]), float(x[1])
    return a // 2, a % 4, -a / 4, b**2, b // 0.5, min(a, 1), abs(a), a & 6, bool(a)


@either_way
def long_chain_of_integer_arithmetic(x):
    a = int(x[0])
    for _ in range(40):
        a = (a * a + a) % 1009
    return a


@either_way
def strings_and_list_methods(x):
    words = " Mean,max ".strip().lower().split(",")
    name = "%s_%d" % (words[-1][1:], len(words))  # noqa: UP031
    order = [3, int(x[0]), 1]
    order.sort()
    order.remove(1)
    return name.startswith("ax_2"), "-".join(words).find("x"), order, order.count(3)


class Pair(NamedTuple):
    low: Tensor
    high: Tensor


@torch.jit.script
class Tally:
    def __init__(self, start: Tensor):
        self.total = start
        self.count = 0

    def add(self, x: Tensor, weight: float = 2.0):
        self.total = self.total + x * weight
        self.count += 1


@either_way
def classes_and_named_tuples(x):
    tally = Tally(x)
    pair = Pair(x.min(), x.max())
    if bool(pair.high > 2):
        tally.add(pair.low)
    while bool(tally.total.sum() < 4):
        tally.add(torch.ones(3), weight=1.5)
    return {"pair": Pair(tally.total, pair.high)}, [tally.count], None


@any_length
def recurrence(x):
    state: Tensor | None = None
    outputs = []
    for t in range(x.size(0)):
        state = x[t] if state is None else (state + x[t]).tanh()
        outputs.append(state)
    return torch.stack(outputs, 1), torch.cat(outputs), outputs[-1], len(outputs)


@any_length
def list_of_unequal_pieces(x):
    pieces = [x[:1]]
    for start in range(0, x.size(0), 2):
        pieces += [x[start : start + 2] * 2]
    return torch.cat(pieces), pieces[-1]


@any_length
def loop_over_a_run_time_list(x):
    rows = [x[t] * t for t in range(x.size(0))]
    total = rows.pop()
    for row in rows:
        total = total * 2 + row
    return total


@any_length
def loop_thins_a_tensor(x):
    order = x[:, 0].argsort(descending=True)
    kept: list[int] = []
    while order.numel() > 0:
        best, order = int(order[0]), order[1:]
        kept.append(best)
        order = order[(x[order, 1] - x[best, 1]).abs() > 0.5]
    return x[kept]


@any_length
def loop_over_rows(x):
    total = torch.zeros(3)
    for row in x:
        total = total * 0.5 + row
    return total


@any_length
def lists_from_a_tensor(x):
    steps = x.unbind(0)
    outputs = []
    for i in range(len(steps)):
        outputs.append(steps[i] * i)
    outputs.reverse()
    outputs[-1] = x[0] * 5
    sums = [part.sum(0) for part in x.split(2)]
    positions: list[int] = x.argmax(1).tolist()
    return torch.stack(outputs), torch.stack(sums), x.split(3)[-1], sum(positions)


@any_length
def branch_on_a_size(x):
    if x.size(0) % 2:
        x = torch.nn.functional.pad(x, [0, 0, 0, 1])
    return x.view(-1, 6).sum(1), x.size(0)


@any_length
def squeeze_of_a_named_size(x):
    return x.squeeze().sum(0).flatten()


@either_way
def devices_compare_as_on_a_cpu(x):
    gpu = torch.device("cuda", 1)
    is_second = gpu.type == "cuda" and gpu == torch.device("cuda:1")
    return x.device == gpu, x.device == torch.device("cpu"), is_second, gpu.index, x.device.index


@either_way
def operators_that_hand_on_their_argument(x):
    return x.flatten() is x, torch.atleast_1d(x) is x, x.view(3) is x, x + 0 is not x


@either_way
def extremes_of_a_list_pass_over_nan(x):
    numbers = [float(x[0]), float("nan"), float(x[1])]
    return max(numbers), min(numbers)


@either_way
def run_time_index_into_a_list(x):
    squares = [i * i for i in range(21)]
    return squares[int(x[0] * 2)], x.chunk(1 << 40)[2]


test_program = as_tests(CASES)


def test_identity_in_doubt_is_refused():
    def program(x):
        chosen = x if bool(x.sum() > 0) else -x
        carried = x
        for _ in range(int(x[0])):
            carried = carried + 1
        return x.contiguous() is x, chosen is x, carried is x

    refuses(r"`is` between tensors.*3 uses", program, UP, script=True)


def test_pytorchs_own_identity_tests_need_no_answer():
    class Attend(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.attention = torch.nn.MultiheadAttention(4, 2)

        def forward(self, x):
            return self.attention(x.contiguous(), x.contiguous(), x)[0]

    check(Attend(), torch.randn(3, 1, 4), script=True)


def test_raise_and_assert_carry_the_models_message():
    def program(x):
        assert x.size(0) > 1, "too short"
        if bool(x.sum() < 0):
            if x.size(0) == 3:
                raise ValueError("three")
            raise ValueError(f"negative sum of {x.size(0)} values")
        return x + 1

    compiled = check(program, UP, script=True, shapes=["n"])
    for x, message in [(UP[:1], "too short"), (DOWN, "three"), (DOWN[:2], "sum of 2 values")]:
        with pytest.raises(kiln.Error, match=f"{message}.*test_scripted.py"):
            compiled(x)


def test_numbers_are_given_at_run_time_or_fixed():
    def program(x, count: int, scale: float, negate: bool = False):
        y = x[:count] * scale
        return -y if negate else y

    flags = ["--input=x:3", "--input=count::i64", "--const=scale=0.5", "--input=negate::bool"]
    model = compile_program(program, script=True, flags=flags).model
    for count, negate in [(2, True), (-1, False), (9, False), (0, True)]:
        torch.testing.assert_close(model(UP, count, negate), program(UP, count, 0.5, negate))


def test_print_is_dropped_with_a_note():
    def program(x):
        print("got", x)
        return x + 1

    assert "leaves out this print" in check(program, UP, script=True).log


def test_bounds_settle_a_rank():
    def program(x):
        return x.squeeze()

    x = torch.randn(2, 3)
    refuses("rank is known only at run time.*--dim", program, x, script=True, shapes=["n,3"])
    check(program, x, script=True, shapes=["n,3"], flags=["--dim=n=2..9"])
