"""Checks and times the GPU back end on a machine that has PyTorch and a GPU, but no LLVM."""
