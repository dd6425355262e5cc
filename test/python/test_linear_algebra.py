"""Solvers and decompositions, beyond what PyTorch's own samples try: named sizes, pivots that
matter, degenerate matrices, extreme scales, and failures."""

import exporting
import kiln
import pytest
import torch
from conformance.samples import spectral_invariants
from oracle import Case, as_tests, assert_matches, check, compile_program, refuses
from torch import Tensor, linalg

torch.manual_seed(0)


def random(*shape):
    return torch.randn(shape, dtype=torch.float64)


def gram(x):
    return x @ x.mT


def eigen(a):
    values, vectors = linalg.eigh(a)
    return tuple(spectral_invariants(vectors, values, vectors))


def singular(a, full=False):
    left, values, right = linalg.svd(a, full_matrices=full)
    return tuple(spectral_invariants(left, values, right.mT))


def solve_indefinite(a, b):
    factors, pivots = linalg.ldl_factor(a + a.mT)
    return factors, pivots, linalg.ldl_solve(factors, pivots, b)


def solve_every_way(a, b):
    factors, pivots = linalg.lu_factor(a)
    return tuple(
        linalg.lu_solve(factors, pivots, b if left else b.mT, left=left, adjoint=adjoint)
        for left in (True, False)
        for adjoint in (True, False)
    )


def square(program, *columns):
    sizes = [(2, 3), (1, 1), (3, 17), (0, 4), (2, 0)]
    first, *rest = ([random(b, n, n)] + [random(b, n, k) for k in columns] for b, n in sizes)
    shapes = ["b,n,n"] + [f"b,n,{k}" for k in columns]
    return Case(program, *first, shapes=shapes, also=rest, tolerance=1e-7)


def oblong(program):
    sizes = [(2, 5, 3), (1, 2, 7), (3, 12, 12), (0, 4, 2), (2, 3, 0)]
    first, *rest = ([random(*shape)] for shape in sizes)
    return Case(program, *first, shapes=["c,rows,columns"], also=rest)


NAMED = {
    "inverse": square(linalg.inv),
    "solve": square(linalg.solve, 2),
    "solve_every_way": square(solve_every_way, 2),
    "determinant": square(lambda a: (linalg.det(a), *linalg.slogdet(a))),
    "cholesky": square(lambda a: linalg.cholesky(gram(a), upper=True)),
    "indefinite": square(solve_indefinite, 2),
    "eigh": square(eigen),
    "exponential": square(linalg.matrix_exp),
    "lu": oblong(lambda a: tuple(linalg.lu(a))),
    "qr": oblong(lambda a: (*linalg.qr(a), *linalg.qr(a, "complete"))),
    "svd": oblong(lambda a: singular(a) + singular(a, full=True)),
    "pinv": oblong(linalg.pinv),
}
test_named_sizes = as_tests(NAMED)
test_on_the_gpu = as_tests(
    {name: NAMED[name] for name in ("inverse", "cholesky", "eigh", "pinv")},
    flags=["--target=cuda-sim"],
)

LOW_RANK = random(3, 9, 2) @ random(3, 2, 6)
SINGULAR = torch.tensor([[[1.0, 2, 3], [2, 4, 6], [1, 0, 1]], [[2, 0, 0], [0, 1, 0], [0, 0, 4]]])
REPEATED = torch.stack([torch.eye(4), torch.ones(4, 4), torch.zeros(4, 4), torch.eye(4).flip(0)])


def at_scale(scale):
    def program(a):
        values = linalg.svdvals(a), linalg.eigvalsh(a), linalg.qr(a).R
        return tuple(x / scale for x in values)

    return Case(program, random(4, 4) * scale)


test_hard_matrices = as_tests(
    {
        "tiny_pivot": Case(linalg.inv, torch.tensor([[1e-30, 1], [1, 1]])),
        "permutation": Case(lambda a: (a.inverse(), a.det()), torch.eye(6).roll(1, 0)),
        "singular": Case(lambda a: (a.det(), *a.slogdet(), linalg.inv_ex(a).info), SINGULAR),
        "singular_condition": Case(lambda a: linalg.cond(a, 1), SINGULAR),
        "indefinite": Case(lambda a: linalg.cholesky_ex(a).info, SINGULAR),
        "repeated_values": Case(lambda a: eigen(a) + singular(a), REPEATED),
        "low_rank": Case(lambda a: (*singular(a, True), linalg.matrix_rank(a)), LOW_RANK),
        "least_norm": Case(
            lambda a, b: linalg.lstsq(a, b, driver="gelsd")[:3], LOW_RANK[0], random(9)
        ),
        "unread_triangle": Case(
            lambda a: (
                linalg.eigvalsh(a),
                linalg.cholesky(a),
                linalg.solve_triangular(a, a.tril(), upper=False),
            ),
            torch.tensor([[4, torch.nan], [1, 3]]),
        ),
        "huge": at_scale(1e200),
        "tiny": at_scale(1e-200),
        "long_exponential": Case(lambda a: linalg.matrix_exp(30 * (a - a.mT)), random(2, 4, 4)),
    }
)


@pytest.mark.parametrize(
    ("program", "matrix", "message"),
    [
        (linalg.inv, SINGULAR[0], "singular: element 3"),
        (lambda a: linalg.solve(a, a), torch.arange(1.0, 10).view(3, 3), "singular"),
        (linalg.cholesky, SINGULAR[0], "not positive definite, from its leading minor of order 2"),
        (linalg.svdvals, torch.full((3, 3), torch.nan), "holds NaN"),
        (linalg.eigvalsh, torch.full((3, 3), torch.nan), "holds NaN"),
        (
            lambda a: linalg.lstsq(a, a, driver="gels")[0],
            torch.eye(3).triu(0)[[0, 0, 2]],
            "full rank",
        ),
    ],
)
def test_a_call_fails_where_pytorch_raises(program, matrix, message):
    good, bad = (torch.stack([SINGULAR[1], last]) for last in (torch.eye(3), matrix))
    with pytest.raises(RuntimeError):
        program(bad)
    compiled = check(program, good)
    with pytest.raises(kiln.Error, match=message):
        compiled(bad)


def test_matrices_must_be_square():
    refuses("square matrices, not 2 by 3", torch.jit.trace(linalg.inv, torch.eye(2)), random(2, 3))


@pytest.mark.parametrize("core", [False, True])
def test_exports(core):
    def program(a, b):
        definite = gram(a)
        return (
            linalg.solve(a, b),
            a.inverse(),
            a.det(),
            linalg.cholesky(definite),
            *eigen(definite),
            linalg.svdvals(b),
        )

    compiled = exporting.check(program, random(2, 4, 4), random(2, 4, 3), core=core, tolerance=1e-7)
    with pytest.raises(kiln.Error, match="singular"):
        compiled(random(2, 4, 4) * 0, random(2, 4, 3))


def test_mixed_precision_leaves_solvers_alone():
    def program(a):
        return linalg.inv(a), linalg.pinv(a), linalg.matrix_exp(a)

    a = torch.randn(2, 8, 8)
    assert_matches(compile_program(program, a, precision="bf16")(a), program(a), tolerance=1e-3)


def derivatives(y: Tensor, x: Tensor):
    """The first and the second, along one direction."""
    first = torch.autograd.grad([y.sin().sum()], [x], create_graph=True)[0]
    assert first is not None
    second = torch.autograd.grad([(first * x.detach().cos()).sum()], [x], retain_graph=True)[0]
    assert second is not None
    return first.detach(), second


def differentiated(a: Tensor, b: Tensor):
    a.requires_grad_(True)
    definite = (a @ a.mT).detach().requires_grad_(True)
    return (
        derivatives(a.inverse(), a),
        derivatives(linalg.solve(a, a @ b + b), a),
        derivatives(linalg.det(a), a),
        derivatives(linalg.slogdet(a)[1], a),
        derivatives(linalg.cholesky(definite), definite),
    )


def test_gradients():
    inputs = random(2, 4, 4) / 2 + torch.eye(4).flip(0), random(2, 4, 1)
    compiled = compile_program(differentiated, *inputs, script=True, shapes=["b,n,n", "b,n,1"])
    assert_matches(compiled(*inputs), differentiated(*inputs), tolerance=1e-7)


def test_the_gradient_of_a_singular_determinant():
    def program(a: Tensor):
        a.requires_grad_(True)
        return torch.autograd.grad([a.det().sum()], [a])[0]

    cofactors = linalg.cross(SINGULAR.roll(-1, 1), SINGULAR.roll(-2, 1))
    assert_matches(compile_program(program, SINGULAR, script=True)(SINGULAR), cofactors)


def test_other_gradients_are_refused():
    def program(a: Tensor):
        a.requires_grad_(True)
        return torch.autograd.grad([linalg.qr(a)[1].sum()], [a])[0]

    refuses("no support for the gradient of aten::linalg_qr", program, torch.eye(2), script=True)


def test_verify_allows_other_signs():
    def vectors(a):
        return linalg.eigh(a).eigenvectors, a @ linalg.svd(a).Vh.mT

    log = compile_program(vectors, torch.randn(4, 5, 5), flags=["--verify"]).log
    assert "output1 of 'forward' has other signs" in log and "verified against LibTorch" in log


def test_verify_faults_what_follows_from_other_signs():
    def program(a):
        return linalg.eigh(a).eigenvectors.exp()

    pattern = r"differs from LibTorch's[\s\S]*must not depend on"
    refuses(pattern, program, torch.randn(4, 5, 5), flags=["--verify"])
