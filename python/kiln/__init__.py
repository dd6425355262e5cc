"""Compiles PyTorch models to fast native code, and runs them."""

from kiln import _runtime
from kiln._compile import compile, graph
from kiln._extern import extern, use_kernels
from kiln._graph import Graph
from kiln._model import Model, load
from kiln._rewrite import Rewrite
from kiln._runtime import Error, Timeout

__all__ = [
    "Error",
    "Graph",
    "Model",
    "Rewrite",
    "Timeout",
    "compile",
    "extern",
    "graph",
    "load",
    "use_kernels",
]
__version__ = _runtime.version
