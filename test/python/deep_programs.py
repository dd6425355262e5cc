"""Makes seeded chains of operators that keep changing the named sizes of a matrix.

Every value is a whole number below 97, so each result is exact.
"""

import random
import re

import torch
from random_programs import Program, Statement

# A is the latest matrix and B an earlier one; D is a dimension, and J and K are small counts.
STEPS = """
    A[J:-K]; A[:, J:-K]; A[K:]; A[:, :-K]; A[::2]; A[:, J::K]; A[-8 * K :]; A[:, : 8 * K]; A.t()
    A[: B.size(D)]; A[:, B.size(D) // 4 :]; A[A.size(0) // 4 : A.size(0) - J]; A.flip([D])
    A.narrow(D, J, A.size(D) - J - K); A.roll(K, D); A.repeat_interleave(2, D); A.repeat(2, 1)
    F.pad(A, [J, K]); F.pad(A, [0, -K, K, J]); F.pad(A, [0, -A.size(1) % (K + 1)])
    F.pad(A, [K, J], mode='reflect'); F.pad(A, [J, A.size(0) % 3], mode='replicate')
    F.max_pool1d(A, 2); F.max_pool1d(A, 3, 2, 1, ceil_mode=True); A.unfold(D, K, 2).amax(2)
    F.interpolate(A[None], scale_factor=2.0)[0]; F.interpolate(A[None], scale_factor=0.5)[0]
    F.conv1d(A[:, None], torch.ones(1, 1, 3), stride=K)[:, 0] % 97
    (F.conv1d(A[:, None], torch.ones(1, 1, 3))[:, 0] + A[:, 1:-1]) % 97
    torch.cat([A, A], D); torch.cat([A[K:], A[:K]]); torch.cat([A[:, ::2], A[:, 1::2]], 1)
    torch.cat([A[: B.size(0)], B[: A.size(0)]], 1); (A[1:] + A[:-1]) % 97
    (A[: B.size(0), : B.size(1)] + B[: A.size(0), : A.size(1)]) % 97; (A + A[:, -1:]) % 97
    (A + torch.arange(A.size(1))) % 97; (A + B.amax(1)[: A.size(0) % 2 + 1].sum()) % 97
    A.t().reshape(A.size(0), -1); A.reshape(-1, A.size(0))
    A[:, : A.size(1) // 4 * 4].reshape(-1, 4)
    A.flatten()[: A.numel() // 12 * 12].reshape(-1, 12); A.slice_scatter(A[::2] % 5, 0, step=2)
"""
RUNS = [(23, 40), (37, 18), (16, 29)]
LARGEST_SIZE = 96


def _results(text, scopes):
    """What `text` gives in each run, or None if one is not a matrix of moderate size."""
    try:
        results = [eval(text, {"torch": torch}, scope) for scope in scopes]
    except RuntimeError:
        return None
    fits = all(4 <= size <= LARGEST_SIZE for result in results for size in result.shape)
    return results if fits else None


def generate_deep(seed, depth):
    pick = random.Random(seed)
    generator = torch.Generator().manual_seed(seed)
    runs = tuple((torch.randint(97, shape, generator=generator).float(),) for shape in RUNS)
    templates = [each.strip() for each in re.split("[;\n]", STEPS) if each.strip()]
    # A few steps repeated make other expressions than all of them mixed.
    templates = [*pick.sample(templates, pick.choice([4, 12, len(templates)])), "A.t()"]
    scopes = [{"x0": x} for (x,) in runs]
    statements = []
    while len(statements) < depth:
        names = list(scopes[0])
        words = {"A": names[-1], "B": pick.choice(names), "F": "torch.nn.functional"}
        words |= {"D": pick.randint(0, 1), "J": pick.randint(0, 2), "K": pick.randint(1, 3)}
        text = pick.choice(templates)
        for letter, word in words.items():
            text = re.sub(rf"\b{letter}\b", str(word), text)
        if results := _results(text, scopes):
            name = f"v{len(statements)}"
            statements.append(Statement(f"{name} = {text}", name))
            for scope, result in zip(scopes, results, strict=True):
                scope[name] = result
    outputs = tuple(statement.defines for statement in statements[::-25])
    return Program(runs, ("n,m",), tuple(statements), outputs, script=pick.random() < 0.5)
