import kiln
import torch
import torch.nn.functional as F
from torch import Tensor

EPSILON = 1e-12


def add_norm(x: Tensor, residual: Tensor, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
    total = x + residual
    return total, F.layer_norm(total, weight.shape, weight, bias, EPSILON)


def in_c(x: Tensor, residual: Tensor, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
    total, normal = kiln.extern("add_norm", x, residual, weight, bias, EPSILON, like=(x, x))
    return total, normal


rows, vector = torch.randn(2, 8), torch.randn(8)
kiln.Rewrite(add_norm, in_c, (rows, rows, vector, vector)).save("add_norm.mlirbc")
