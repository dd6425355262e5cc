"""Runs PyTorch's OpInfo samples through Kiln: `./dev python test/python/conformance`."""
