"""How each runtime loads a workload. A loader imports only what its own runtime needs."""

import subprocess
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from bench.workloads import Workload

Runner = Callable[[], Any]


@dataclass(frozen=True)
class KilnVariant:
    # None stands for the precision of the whole run.
    precision: str | None = None
    named_sizes: bool = False
    one_thread: bool = False
    calibrates: bool = True


KILN_VARIANTS = {
    "kiln": KilnVariant(),
    "kiln-fp32": KilnVariant(precision="original"),
    "kiln-fp16": KilnVariant(precision="fp16"),
    "kiln-bf16": KilnVariant(precision="bf16"),
    "kiln-int8": KilnVariant(precision="int8"),
    "kiln-int8-no-data": KilnVariant(precision="int8", calibrates=False),
    "kiln-int4": KilnVariant(precision="int4"),
    "kiln-named": KilnVariant(named_sizes=True),
    "kiln-1-thread": KilnVariant(one_thread=True),
}
# For each precision, the ones whose quantized files a peer may use.
INTEGER_FORMS = {"int8": ["int8"], "int4": ["int8", "int4"]}
QUICK_PEERS = ["eager", "torchscript", "onnxruntime", "openvino"]
# These two take minutes to compile a model.
PEERS = [*QUICK_PEERS, "inductor", "iree"]
ONNX_PEERS = {"onnxruntime", "openvino", "iree"}


def peer_settings(peer: str, workload: Workload, precision: str) -> list[str]:
    """The ways to run a peer, of which the benchmark keeps the fastest. fp32 is always one."""

    def files(ending: str) -> list[str]:
        folders = [".", *INTEGER_FORMS.get(precision, [])]
        paths = [path for name in folders for path in (workload.folder / name).glob(f"*{ending}")]
        return sorted(str(path.relative_to(workload.folder).with_suffix("")) for path in paths)

    allows_bf16 = precision not in ("original", "fp16")
    if peer == "onnxruntime":
        return files(".onnx")
    if peer == "openvino":
        models = ["from_onnx", "from_pytorch", *files(".xml")]
        return [*models, *(f"{model}+bf16" for model in models if allows_bf16)]
    if peer == "iree":
        return ["data_tiling"]
    if peer == "inductor":
        return ["freezing"]
    layouts = ["contiguous", "channels_last"] if workload.takes_images else ["contiguous"]
    if peer != "eager":
        return [*layouts, "optimize_for_inference"]
    is_quantizable = precision in INTEGER_FORMS and not workload.takes_images
    return [*layouts, *[f"{layouts[-1]}+bf16"] * allows_bf16, *["dynamic_int8"] * is_quantizable]


def _load_kiln(artifact: str, workload: Workload, threads: int) -> Runner:
    import kiln

    model = kiln.load(artifact, threads=threads)
    inputs = list(workload.arrays("inputs").values())
    return lambda: model(*inputs)


def _load_torch(runtime: str, setting: str, workload: Workload, threads: int) -> Runner:
    import torch
    from torch.utils._pytree import tree_map

    from bench import networks

    warnings.simplefilter("ignore")
    torch.set_num_threads(threads)
    module: Any
    if runtime == "torchscript":
        module = torch.jit.load(workload.folder / "model.pt").eval()
    else:
        module = networks.build(workload).module
    inputs = [torch.from_numpy(array) for array in workload.arrays("inputs").values()]
    if setting.startswith("channels_last"):
        module = module.to(memory_format=torch.channels_last)
        inputs = [tensor.to(memory_format=torch.channels_last) for tensor in inputs]
    if runtime == "torchscript":
        module = torch.jit.freeze(module)
    if setting == "optimize_for_inference":
        module = torch.jit.optimize_for_inference(module)
    if setting == "dynamic_int8":
        module = torch.ao.quantization.quantize_dynamic(module)
    if setting.endswith("+bf16"):
        half = module.bfloat16()
        inputs = [tensor.bfloat16() if tensor.is_floating_point() else tensor for tensor in inputs]
        module = lambda *given: tree_map(torch.Tensor.float, half(*given))  # noqa: E731
    if runtime == "inductor":
        # Freezing also picks the layout of convolutions, and packs weights.
        module = torch.compile(module, dynamic=False, options={"freezing": True})
        return torch.no_grad()(lambda: module(*inputs))
    return torch.inference_mode()(lambda: module(*inputs))


def onnx_feed(session: Any, workload: Workload) -> dict[str, Any]:
    inputs = workload.arrays("inputs")
    feed = {}
    for wanted in session.get_inputs():
        # The transformer optimizer narrows token ids and masks.
        array = inputs[wanted.name]
        feed[wanted.name] = array.astype("int32") if wanted.type == "tensor(int32)" else array
    return feed


def _load_onnxruntime(graph: str, workload: Workload, threads: int) -> Runner:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.log_severity_level = 3
    path = workload.folder / f"{graph}.onnx"
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    feed = onnx_feed(session, workload)
    return lambda: session.run(None, feed)


def import_openvino() -> Any:
    # Without its telemetry package, OpenVINO reports nothing to anyone.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    return openvino


def openvino_model(source: str, workload: Workload) -> Any:
    openvino = import_openvino()
    if source != "from_pytorch":
        file = "plain.onnx" if source == "from_onnx" else f"{source}.xml"
        return openvino.Core().read_model(workload.folder / file)
    import torch

    warnings.simplefilter("ignore")
    module = torch.jit.load(workload.folder / "model.pt").eval()
    examples = [torch.from_numpy(array) for array in workload.arrays("inputs").values()]
    shapes = [tuple(example.shape) for example in examples]
    return openvino.convert_model(module, example_input=examples, input=shapes)


def _load_openvino(setting: str, workload: Workload, threads: int) -> Runner:
    source, _, floats = setting.partition("+")
    openvino, model = import_openvino(), openvino_model(source, workload)
    inputs = list(workload.arrays("inputs").values())
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": floats or "f32",
        "INFERENCE_NUM_THREADS": threads,
    }
    request = openvino.Core().compile_model(model, "CPU", settings).create_infer_request()
    return lambda: list(request.infer(inputs, share_inputs=True, share_outputs=True).values())


def _load_iree(workload: Workload, threads: int) -> Runner:
    import iree.runtime

    binary = workload.folder / "model.vmfb"
    if not binary.exists():
        source = workload.folder / "iree.mlir"
        onnx = workload.folder / "plain.onnx"
        subprocess.run(["iree-import-onnx", onnx, "--opset-version=20", "-o", source], check=True)
        target = [
            "--iree-hal-target-device=local",
            "--iree-hal-local-target-device-backends=llvm-cpu",
        ]
        tuning = ["--iree-llvmcpu-target-cpu=host", "--iree-opt-level=O3", "--iree-opt-data-tiling"]
        tuning.append("--iree-llvmcpu-stack-allocation-limit=262144")
        subprocess.run(["iree-compile", source, *target, *tuning, "-o", binary], check=True)
        source.unlink()
    iree.runtime.flags.parse_flags(
        f"--task_topology_group_count={threads}", "--task_worker_stack_size=1048576"
    )
    main = iree.runtime.load_vm_flatbuffer_file(str(binary), driver="local-task").main_graph
    inputs = list(workload.arrays("inputs").values())
    return lambda: main(*inputs)


def load(runtime: str, setting: str, workload: Workload, threads: int) -> Runner:
    """For Kiln, `setting` is the path of the artifact."""
    if runtime in KILN_VARIANTS:
        return _load_kiln(setting, workload, 1 if KILN_VARIANTS[runtime].one_thread else threads)
    if runtime == "onnxruntime":
        return _load_onnxruntime(setting, workload, threads)
    if runtime == "openvino":
        return _load_openvino(setting, workload, threads)
    if runtime == "iree":
        return _load_iree(workload, threads)
    return _load_torch(runtime, setting, workload, threads)
