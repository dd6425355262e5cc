"""Makes seeded random tensor programs that eager PyTorch runs, and whose results are well defined.

A value is *exact* if every correct implementation gives the same bits for it. Only exact values
reach a discontinuous operator, a condition or an in-place write.
"""

import importlib.util
import random
import re
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from oracle import DTYPE_NAMES, Case, record

# In the templates, A, B and C are tensors; S is a scalar, D and E are dimensions of A, K is a small
# count, P a permutation, T a dtype and F a flag.
ARITHMETIC = """
    A + B; A - B; A * B; A + S; A * S; S - A; A / 4; torch.add(A, B, alpha=K); -A; A.abs(); A.relu()
    torch.maximum(A, B); torch.minimum(A, B); A.clamp(min=S); A.clamp(-K, K); A * A; A.clone()
    A.sum(D, keepdim=F); A.sum(); A.amax(D, F); A.amin(D); A.cumsum(D); A @ B; A @ A.mT
    torch.cat([A, B], D); torch.cat([A, A], D); torch.stack([A, B], D); A.flip([D]); A.roll(K, D)
    A.tril(K - 2); A.triu(); torch.nn.functional.pad(A, [K, 1]); A.repeat_interleave(2, D)
    torch.zeros_like(A); torch.full_like(A, K); A + torch.arange(A.size(-1)); A * A.size(D)
    torch.nn.functional.max_pool1d(A, 2); torch.nn.functional.conv1d(A, B, padding=K)
"""
VIEWS = """
    A.transpose(D, E); A.permute(P); A.unsqueeze(D); A.squeeze(D); A.select(D, -1); A[0]; A[1:]
    A[..., ::2]; A[:, :K]; A[..., -K:]; A.narrow(D, 1, K); A.flatten(); A.reshape(-1, A.size(-1))
    A.view(-1); A.expand_as(B); A.chunk(2, D)[0]; A.unfold(D, 2, K); A.diagonal(); A.contiguous()
"""
DISCONTINUOUS = """
    A > B; A == B; A <= S; A != S; A.floor(); A.round(); A.sign(); A.to(T); A.to(T); A.type_as(B)
    A % B; A % S; A.fmod(K); torch.div(A, B, rounding_mode='floor'); A & B; A | B; A ^ B; ~A
    torch.div(A, S, rounding_mode='trunc'); torch.logical_and(A, B); A.argmax(D); A.min(D)[1]
    (A > 0).any(D); torch.where(A > S, B, C); A.masked_fill(B > 0, S); A[A > 0]; A.nonzero()
    A.sort(stable=True, dim=D, descending=F)[1]; A.gather(D, B.long().abs() % A.size(D))
    A.index_select(D, B.flatten().long() % A.size(D)); A[B.long() % A.size(0)]
"""
ROUNDING = """
    A.tanh(); A.sigmoid(); A.sin(); (A / 8).exp(); (A.abs() + 1).log(); (A.abs() + 1).sqrt()
    A / (B.abs() + 1); A * 0.3; A.softmax(D); A.log_softmax(D); A.mean(D); A.erf()
    torch.nn.functional.gelu(A); torch.nn.functional.silu(A)
"""
WRITES = """
    A.add_(B); A.mul_(B); A.sub_(S); A.mul_(S); A.copy_(B); A.fill_(S); A.zero_(); A.clamp_(min=S)
    A.neg_(); A.masked_fill_(B > 0, S); A[0] = S; A[-1] = B; A[..., 1:] = B; A[..., ::2] = S
    A[:K] += 1; A[A > 0] = S; A.select(D, 0).add_(K); A.transpose(D, E)[0].mul_(2); A += B
"""
CONDITIONS = "bool(A.sum() > 0); bool((A > S).any()); A.size(D) > K; A.numel() % 2 == 0"

DTYPES = [*DTYPE_NAMES, *[torch.float32] * 8, *[torch.int64] * 2]
FIXED_SIZES = [1, 2, 3, 4, 7, 8, 9, 17, 33]
MOST_ELEMENTS = 6000


def _templates(text):
    return [template.strip() for template in re.split("[;\n]", text) if template.strip()]


@dataclass(frozen=True)
class Statement:
    text: str
    defines: str | None = None
    is_exact: bool = True

    @property
    def uses(self):
        return set(re.findall(r"\b[xv]\d+\b", self.text)) - {self.defines}


@dataclass(frozen=True)
class Program:
    """`runs` has the inputs x0, x1, ... of each call, and `shapes` their sizes and names."""

    runs: tuple
    shapes: tuple
    statements: tuple = ()
    outputs: tuple = ()
    script: bool = True

    @property
    def arguments(self):
        return [f"x{i}" for i in range(len(self.shapes))]

    def source(self):
        body = [line for statement in self.statements for line in statement.text.split("\n")]
        body.append(f"return ({''.join(f'{name}, ' for name in self.outputs)})")
        return "\n    ".join([f"def program({', '.join(self.arguments)}):", *body]) + "\n"

    def __str__(self):
        types = [
            f"{DTYPE_NAMES[x.dtype]}[{s}]" for x, s in zip(self.runs[0], self.shapes, strict=True)
        ]
        return f"# {'scripted' if self.script else 'traced'}: {', '.join(types)}\n{self.source()}"

    def variables(self):
        """For each run, the tensors by name once every statement has run."""
        code = compile("\n".join(statement.text for statement in self.statements), "", "exec")
        scopes = [
            dict(zip(self.arguments, (x.clone() for x in run), strict=True)) for run in self.runs
        ]
        for scope in scopes:
            exec(code, {"torch": torch}, scope)
        return scopes

    def case(self):
        # TorchScript reads a function's source from its file.
        path = Path(tempfile.mkdtemp()) / "generated.py"
        path.write_text(f"import torch\n{self.source()}")
        spec = importlib.util.spec_from_file_location("generated", path)
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        first, *others = self.runs
        return Case(
            module.program, *first, script=self.script, shapes=list(self.shapes), also=others
        )

    def smaller(self):
        """Programs with one output, or without one statement and all that needs it."""
        if len(self.outputs) > 1:
            yield from (replace(self, outputs=(name,)) for name in self.outputs)
        for dropped in self.statements:
            lost, kept = set(), []
            for statement in self.statements:
                if statement is dropped or statement.uses & lost:
                    lost.add(statement.defines)
                else:
                    kept.append(statement)
            outputs = [name for name in self.outputs if name not in lost]
            outputs = outputs or sorted(dropped.uses)
            if outputs:
                yield replace(self, statements=tuple(kept), outputs=tuple(outputs))


def _is_on_grid(tensor):
    """Whether sums and products of such values, in any order, are exact in f32."""
    if not tensor.is_floating_point():
        return bool((tensor.double().abs() <= 1024).all())
    wide = tensor.double()
    return bool(((wide.abs() <= 64) & (wide * 16 == (wide * 16).round())).all())


def _overlaps_itself(tensor):
    places = torch.arange(tensor.untyped_storage().nbytes()).as_strided(
        tensor.shape, tensor.stride()
    )
    return places.unique().numel() < tensor.numel()


class Rejected(Exception):
    """PyTorch runs the statement, but its result would prove nothing."""


def _require(condition):
    if not condition:
        raise Rejected


class _Builder:
    def __init__(self, seed, named_sizes):
        self.random = random.Random(seed)
        self.generator = torch.Generator().manual_seed(seed)
        is_fixed = self.random.random() < 0.5
        self.program = self._inputs(named_sizes, is_fixed)
        self.scopes = self.program.variables()
        self.exact = self.program.arguments
        self.inexact = []

    def _inputs(self, named_sizes, is_fixed):
        pick = self.random
        sizes = pick.sample(FIXED_SIZES, 3) + ([] if is_fixed else list(named_sizes[0]) * 2)
        full = pick.choices(sizes, k=pick.choice([1, 2, 2, 3, 3]))
        shapes = [full]
        for _ in range(pick.randint(1, 2)):
            start = pick.choice([0, 0, pick.randint(0, len(full))])
            shapes.append([1 if pick.random() < 0.2 else size for size in full[start:]])
        common = pick.choice(DTYPES)
        dtypes = [common if pick.random() < 0.5 else pick.choice(DTYPES) for _ in shapes]
        runs = tuple(
            tuple(
                self._tensor([values.get(size, size) for size in shape], dtype)
                for shape, dtype in zip(shapes, dtypes, strict=True)
            )
            for values in named_sizes
        )
        texts = tuple(",".join(map(str, shape)) for shape in shapes)
        return Program(runs, texts, script=not is_fixed or pick.random() < 0.3)

    def _tensor(self, shape, dtype):
        low, high = {torch.bool: (0, 2), torch.uint8: (0, 9)}.get(dtype, (-6, 7))
        values = torch.randint(low, high, shape, generator=self.generator)
        return (values / 2 if dtype.is_floating_point else values).to(dtype)

    def _fill(self, family, names):
        """One of a family's templates, and the tensors in it. Recent ones are preferred."""
        pick = self.random
        template = pick.choice(_templates(family))
        words = dict(zip("ABC", pick.choices(names, range(1, len(names) + 1), k=3), strict=True))
        tensors = [words[letter] for letter in "ABC" if re.search(rf"\b{letter}\b", template)]
        rank = self.scopes[0][words["A"]].dim()
        words |= {letter: pick.randrange(-rank, rank) if rank else 0 for letter in "DE"}
        words |= {"S": pick.choice([2, 3, -1, 0.5, -1.5, 2.0]), "K": pick.randint(1, 3)}
        words |= {"P": pick.sample(range(rank), rank), "T": pick.choice(DTYPES)}
        words |= {"F": pick.random() < 0.5}
        return re.sub(r"\b[A-FKPST]\b", lambda match: str(words[match[0]]), template), tensors

    def _with(self, statement):
        return replace(self.program, statements=(*self.program.statements, statement))

    def _value(self, name, family):
        """A statement that defines `name`, and its result in the first run."""
        takes_inexact = family is not DISCONTINUOUS and self.random.random() < 0.5
        text, operands = self._fill(family, self.exact + (self.inexact if takes_inexact else []))
        results = [eval(text, {"torch": torch}, scope) for scope in self.scopes]
        _require(len({(result.dim(), result.dtype) for result in results}) == 1)
        _require(results[0].dim() <= 5 and results[0].numel() > 0)
        _require(all(result.numel() <= MOST_ELEMENTS for result in results))
        rough = [self.scopes[0][operand].dtype for operand in operands if operand in self.inexact]
        is_exact = family is not ROUNDING and not rough
        if is_exact:
            _require(all(map(_is_on_grid, results)))
        else:
            # Neither a wider dtype nor a large factor may magnify a rounding error.
            _require(all(dtype == results[0].dtype for dtype in rough))
            _require(all((result.double().abs() <= 16).all() for result in results))
        return Statement(f"{name} = {text}", name, is_exact), results[0]

    def _write(self):
        text, (target, *others) = self._fill(WRITES, self.exact)
        # What an overlapping write gives depends on the order of the elements.
        for scope in self.scopes:
            _require(not _overlaps_itself(scope[target]))
            _require(not any(torch._C._is_alias_of(scope[target], scope[x]) for x in others))
        statement = Statement(text)
        self._check(statement)
        return statement

    def _check(self, statement):
        scopes = self._with(statement).variables()
        _require(all(_is_on_grid(scope[name]) for scope in scopes for name in self.exact))
        return scopes

    def _control(self, name):
        kind = self.random.choice(["choice", "write", "loop"])
        condition, (subject, *_) = self._fill(CONDITIONS, self.exact)
        if kind == "write":
            return Statement(f"if {condition}:\n    {self._write().text}")
        if kind == "loop":
            return Statement(f"for _ in range({subject}.numel() % 4):\n    {self._write().text}")
        families = self.random.choices([ARITHMETIC, ARITHMETIC, ROUNDING, DISCONTINUOUS], k=2)
        (first, a), (second, b) = (self._value(name, family) for family in families)
        _require(a.dtype == b.dtype and a.shape == b.shape)
        text = f"if {condition}:\n    {first.text}\nelse:\n    {second.text}"
        return Statement(text, name, first.is_exact and second.is_exact)

    def _try_statement(self, kind):
        name = f"v{len(self.program.statements)}"
        if kind == "control":
            statement = self._control(name)
        else:
            statement = self._write() if kind is WRITES else self._value(name, kind)[0]
        self.scopes = self._check(statement)
        self.program = self._with(statement)
        if statement.defines and statement.is_exact:
            self.exact.append(name)
        elif statement.defines and self.scopes[0][name].element_size() >= 4:
            self.inexact.append(name)

    def build(self):
        kinds = [ARITHMETIC, VIEWS, DISCONTINUOUS, ROUNDING, WRITES, "control"]
        weights = [5, 4, 3, 2, 3, 2 if self.program.script else 0]
        for kind in self.random.choices(kinds, weights, k=self.random.randint(3, 10)):
            for _ in range(20):
                try:
                    self._try_statement(kind)
                    break
                except (Rejected, RuntimeError, IndexError, TypeError, ValueError):
                    continue
        used = set().union(*(statement.uses for statement in self.program.statements))
        names = [statement.defines for statement in self.program.statements if statement.defines]
        outputs = [name for name in names if name not in used or self.random.random() < 0.25]
        return replace(self.program, outputs=tuple(outputs or ["x0"]))


def is_sound(program):
    """Whether TorchScript takes the program, and agrees with eager PyTorch about it."""
    try:
        case = program.case()
        recorded = record(case.program, program.runs[0], program.script)
        for run in program.runs:
            ours, theirs = [x.clone() for x in run], [x.clone() for x in run]
            with torch.jit.optimized_execution(False):
                actual, expected = (recorded(*ours), ours), (case.program(*theirs), theirs)
            torch.testing.assert_close(actual, expected, rtol=0, atol=0)
    except (AssertionError, RuntimeError, IndexError, TypeError, ValueError):
        return False
    return True


def generate(seed, named_sizes):
    """A program. `named_sizes` has, for each run, a dict of the sizes that it may name."""
    candidates = (_Builder(seed * 100 + i, named_sizes).build() for i in range(100))
    return next(filter(is_sound, candidates))
