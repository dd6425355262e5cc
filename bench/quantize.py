"""Has the peers' own tools quantize a workload. They calibrate on its inputs, as Kiln does."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bench.runtimes import import_openvino, onnx_feed, openvino_model
from bench.workloads import Workload


class OneSample:
    def __init__(self, feed: dict[str, Any]) -> None:
        self._feeds: Iterator[dict[str, Any]] = iter([feed])

    def get_next(self) -> dict[str, Any] | None:
        return next(self._feeds, None)


def for_onnxruntime(graph: Path, workload: Workload) -> None:
    import onnx
    import onnxruntime
    from onnxruntime import quantization

    def named(scheme: str) -> Path:
        return workload.folder / "int8" / f"{graph.stem}-{scheme}.onnx"

    # Shape inference does not know the types in a fused graph.
    extra = {"DefaultTensorType": onnx.TensorProto.FLOAT}
    if not workload.takes_images:
        quantization.quantize_dynamic(graph, named("dynamic"), extra_options=extra)
    if graph.stem == "plain":
        sample = OneSample(onnx_feed(onnxruntime.InferenceSession(graph), workload))
        quantization.quantize_static(
            graph,
            named("static"),
            sample,
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
            op_types_to_quantize=None if workload.takes_images else ["MatMul", "Gemm"],
        )


def for_openvino(source: str, workload: Workload, precision: str) -> None:
    openvino = import_openvino()
    import nncf

    model = openvino_model(source, workload)
    if precision == "int4":
        model = nncf.compress_weights(model, mode=nncf.CompressWeightsMode.INT4_ASYM, group_size=32)
    else:
        sample = nncf.Dataset([list(workload.arrays("inputs").values())])
        kind = None if workload.takes_images else nncf.ModelType.TRANSFORMER
        model = nncf.quantize(model, sample, model_type=kind, subset_size=1)
    path = workload.folder / precision / f"{source}.xml"
    openvino.save_model(model, path, compress_to_fp16=False)


def main() -> None:
    workload, precision = Workload.parse(sys.argv[1]), sys.argv[2]
    (workload.folder / precision).mkdir(exist_ok=True)
    if precision == "int8":
        for graph in workload.folder.glob("*.onnx"):
            for_onnxruntime(graph, workload)
    if precision == "int8" or not workload.takes_images:
        for source in ("from_onnx", "from_pytorch"):
            for_openvino(source, workload, precision)


if __name__ == "__main__":
    main()
