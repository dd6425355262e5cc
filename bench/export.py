"""Writes a workload's files. It runs as a child process, which keeps PyTorch out of the parent."""

import json
import logging
import sys
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import save_file
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from bench import networks
from bench.workloads import Workload


def count_flops(network: networks.Network) -> int:
    """Those of matmuls and convolutions. The counter cannot see inside fused attention."""
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        network.module(*network.inputs.values())
    return int(counter.get_total_flops())


def export_reference(network: networks.Network, folder: Path) -> None:
    inputs = tuple(network.inputs.values())
    result = network.module(*inputs)
    outputs = result if isinstance(result, tuple) else (result,)
    arrays: dict[str, Any] = {name: tensor.numpy() for name, tensor in network.inputs.items()}
    np.savez(folder / "inputs.npz", **arrays)
    np.savez(folder / "outputs.npz", *(output.numpy() for output in outputs))
    save_file(network.inputs, folder / "inputs.safetensors")
    torch.jit.trace(network.module, inputs, check_trace=False).save(folder / "model.pt")
    facts = {"flops": count_flops(network), "named_shapes": network.named_shapes}
    (folder / "facts.json").write_text(json.dumps(facts))


def export_onnx(network: networks.Network, folder: Path) -> None:
    """Writes the plain graph, and the one that ONNX Runtime's transformer optimizer makes of it."""
    from onnxruntime.transformers.optimizer import optimize_model

    # Fused attention would be exported with guards against NaN: needless work for the peer.
    module: Any
    for module in network.module.modules():
        if hasattr(module, "set_attn_implementation"):
            module.set_attn_implementation("eager")
        if hasattr(module, "fused_attn"):
            module.fused_attn = False

    plain = str(folder / "plain.onnx")
    inputs = tuple(network.inputs.values())
    torch.onnx.export(network.module, inputs, plain, input_names=list(network.inputs), dynamo=False)
    if isinstance(network.module, networks.TextModel):
        model: Any = network.module.model
        logging.disable(logging.WARNING)
        fused = optimize_model(plain, model_type=model.config.model_type, opt_level=0)
        fused.save_model_to_file(str(folder / "fused.onnx"))


def main() -> None:
    warnings.simplefilter("ignore")
    torch.set_grad_enabled(False)
    workload = Workload.parse(sys.argv[1])
    network = networks.build(workload)
    for part in sys.argv[2:]:
        {"reference": export_reference, "onnx": export_onnx}[part](network, workload.folder)


if __name__ == "__main__":
    main()
