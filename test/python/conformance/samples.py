"""PyTorch's OpInfo samples, and what eager PyTorch makes of them."""

import contextlib
import functools
import re
import warnings

import torch
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

DTYPES = {"f32": torch.float32, "i64": torch.int64, "bool": torch.bool, "f16": torch.float16}
TOLERANCES = {torch.float16: 2e-3, torch.bfloat16: 2e-2}

# Results that PyTorch leaves open: the contents of new memory, and the index among equal values.
UNINITIALIZED = {"empty", "empty_like", "empty_permuted", "empty_strided", "new_empty"}
UNINITIALIZED |= {"new_empty_strided"}
POSITION_OF_DIM = {"topk": 1, "kthvalue": 1, "mode": 0, "sort": 0, "argsort": 0}
# Eigenvectors and singular vectors, whose signs are open, and more where values are equal.
SPECTRAL = {"linalg.eigh", "linalg.svd", "svd"}
# Kiln's random numbers are not PyTorch's. test_random_numbers.py checks their distributions.
RANDOM = re.compile(
    r"aten::(rand\w*|bernoulli|cauchy|exponential|geometric|(log_)?normal|multinomial|poisson|uniform)_?"
)


@functools.cache
def entries():
    """The OpInfo entries by name."""
    from torch.testing._internal.common_methods_invocations import op_db

    return {entry.full_name: entry for entry in op_db}


def is_plain(tensor):
    return tensor.layout == torch.strided and not tensor.is_complex()


def spectral_invariants(left, values, right):
    """What all decompositions `left @ diag(values) @ right.mT` of a matrix have in common: the
    values, the matrix, and that the vectors are orthonormal."""
    count = values.size(-1)
    matrix = left[..., :count] * values.unsqueeze(-2) @ right[..., :count].mT
    return [values, matrix, left.mT @ left, right.mT @ right]


def as_reals(results):
    """A model cannot return a complex tensor, so it returns the pairs."""
    return tuple(
        torch.view_as_real(x.resolve_conj()) if torch.is_tensor(x) and x.is_complex() else x
        for x in tree_leaves(results)
        if x is not None
    )


class Sample(torch.nn.Module):
    """One call of an operator. Its tensors are the inputs, and its other arguments are fixed."""

    def __init__(self, entry, dtype_name, index, sample):
        super().__init__()
        self.entry, self.dtype_name, self.index = entry, dtype_name, index
        self.arguments, self.structure = tree_flatten((sample.input, sample.args, sample.kwargs))
        self.inputs = [x for x in self.arguments if isinstance(x, torch.Tensor)]

    def fresh_inputs(self):
        return tuple(x.detach().clone(memory_format=torch.contiguous_format) for x in self.inputs)

    def bind(self, tensors):
        rest = iter(tensors)
        flat = [next(rest) if isinstance(x, torch.Tensor) else x for x in self.arguments]
        return tree_unflatten(flat, self.structure)

    def forward(self, *tensors):
        first, others, keywords = self.bind(tensors)
        return as_reals(self.entry(first, *others, **keywords))

    def trace(self):
        return torch._C._create_function_from_trace(
            "sample", self.forward, self.fresh_inputs(), lambda _: "", False, False, []
        )

    def prepare(self):
        """Runs it eagerly. Returns whether PyTorch can, and can trace it."""
        if not all(map(is_plain, self.inputs)):
            return False
        try:
            self.expected = list(map(torch.as_tensor, self.forward(*self.fresh_inputs())))
            nodes = self.trace().graph.nodes()
            self.is_random = any(RANDOM.fullmatch(node.kind()) for node in nodes)
        except Exception:
            return False
        return bool(self.expected)

    def in_single_precision(self):
        """The results with `f32` in place of `f16`, or else the expected ones."""
        first, others, keywords = self.bind(
            x.float() if x.dtype == torch.float16 else x for x in self.fresh_inputs()
        )
        if keywords.get("dtype") == torch.float16:
            keywords["dtype"] = torch.float32
        with contextlib.suppress(Exception):
            results = as_reals(self.entry(first, *others, **keywords))
            if [x.shape for x in results] == [x.shape for x in self.expected]:
                return [x.to(like.dtype) for x, like in zip(results, self.expected, strict=True)]
        return self.expected

    def settled(self, results):
        """`results`, with what PyTorch leaves open put in one form."""
        if self.entry.name in UNINITIALIZED:
            return [torch.zeros_like(x) for x in results]
        if self.entry.name in SPECTRAL:
            *left, values, right = results
            right = right.mT if self.entry.name == "linalg.svd" else right
            return spectral_invariants(*left or [right], values, right)
        if self.entry.name not in POSITION_OF_DIM or self.inputs[0].dim() == 0:
            return results
        source, others, keywords = self.bind(self.inputs)
        if keywords.get("stable"):
            return results
        position = POSITION_OF_DIM[self.entry.name]
        dim = others[position] if position < len(others) else keywords.get("dim", -1)
        *values, indices = (x if x.dim() == source.dim() else x.unsqueeze(dim) for x in results)
        pointed_at = source.gather(dim, indices.clamp(0, source.size(dim) - 1))
        are_distinct = indices.sort(dim).values.diff(dim=dim) != 0
        agreements = [x == pointed_at for x in values]
        if self.entry.name == "topk":
            pointed_at = pointed_at.sort(dim).values
        return [pointed_at, are_distinct, *agreements]

    def difference(self, actual):
        """How `actual` differs from PyTorch's results, or None. Random values are not compared."""
        ours, theirs = ([(x.dtype, *x.shape) for x in xs] for xs in (actual, self.expected))
        if ours != theirs:
            return f"got {ours}, expected {theirs}"
        if self.is_random:
            return None
        references = [self.expected]
        if self.dtype_name == "f16":
            references.append(self.in_single_precision())
        for place, (got, *wanted) in enumerate(
            zip(*map(self.settled, [actual, *references]), strict=True)
        ):
            bound = TOLERANCES.get(got.dtype, 1e-4)
            if self.dtype_name == "f16":
                bound = max(bound, TOLERANCES[torch.float16])
            agrees = torch.zeros(got.shape, dtype=torch.bool)
            for want in wanted:
                if got.is_floating_point():
                    agrees |= torch.isclose(
                        got.double(), want.double(), bound, bound, equal_nan=True
                    )
                else:
                    agrees |= got == want
            if not agrees.all():
                shown = (x[~agrees][:3].tolist() for x in (got, wanted[0]))
                return "result {} has {} in place of {}".format(place, *shown)
        return None

    def describe(self):
        def show(x):
            return f"<{','.join(map(str, x.shape))}>" if isinstance(x, torch.Tensor) else x

        first, others, keywords = tree_unflatten(list(map(show, self.arguments)), self.structure)
        return f"sample {self.index} {[first, *others]} {keywords or ''}".replace("'", "")


def samples_of(name, dtype_name, limit=None):
    """An entry's usable samples. With `limit`, at most so many, spread evenly."""
    entry, dtype = entries()[name], DTYPES[dtype_name]
    if dtype not in entry.supported_dtypes("cpu"):
        return []
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.manual_seed(0)
        given = list(entry.sample_inputs("cpu", dtype))
        count = min(len(given), limit or len(given))
        # The offset keeps a regular stride from always meeting the same options.
        chosen = {(i * len(given) + i * 7919 % len(given)) // count for i in range(count)}
        chosen = range(count) if count == len(given) else sorted(chosen)
        samples = [Sample(entry, dtype_name, index, given[index]) for index in chosen]
        return [sample for sample in samples if sample.prepare()]
