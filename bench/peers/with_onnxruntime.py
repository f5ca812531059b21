"""ONNX Runtime: its fully optimised graph. A single layer's is cut so that only the layer itself is timed."""

import tempfile
from collections.abc import Iterator

import numpy as np
import onnx
import onnxruntime as ort

from bench.peers.layer import Array, Layer
from bench.peers.onnx_model import model_of_layer, model_of_node
from bench.peers.peer import Way, instruction_set_by_lanes

NAME = "ONNX Runtime"
PACKAGE = "onnxruntime"
ERRORS_ONLY = 3

ort.disable_telemetry_events()


def open_session(model: bytes, options: ort.SessionOptions) -> ort.InferenceSession:
    options.log_severity_level = ERRORS_ONLY
    return ort.InferenceSession(model, options, ["CPUExecutionProvider"])


def session_options(threads: int = 1) -> ort.SessionOptions:
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    return options


def optimised_graph(layer: Layer) -> onnx.GraphProto:
    """The layer, between reorders to and from blocks of channels if ONNX Runtime wants those."""
    options = session_options()
    with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
        options.optimized_model_filepath = file.name
        open_session(model_of_layer(layer), options)
        return onnx.load(file.name).graph


def reorder(graph: onnx.GraphProto, operator: str, x: Array) -> Array:
    for node in graph.node:
        if node.op_type == operator:
            session = open_session(model_of_node(node, [], x.shape), session_options())
            (x,) = session.run(None, {node.input[0]: x})
    return x


def instruction_set() -> str:
    graph = optimised_graph(Layer("", "", "conv", 1, 1, 1, (3, 3), (3, 3)))
    lanes = max(constant.dims[0] for constant in graph.initializer)  # the one filter is padded to a block
    return instruction_set_by_lanes(lanes)


def aligned_copy(values: Array) -> ort.OrtValue:
    copy = ort.OrtValue.ortvalue_from_shape_and_type(values.shape, np.float32)
    copy.update_inplace(values)
    return copy


def whole_network(model: bytes, x: Array, threads: int) -> Way:
    session = open_session(model, session_options(threads))

    def run() -> Array:
        y: Array = session.run(None, {"x": x})[0]
        return y

    return Way("all optimisations", run, run)


def ways(layer: Layer, threads: int) -> Iterator[Way]:
    graph = optimised_graph(layer)
    (node,) = (node for node in graph.node if not node.op_type.startswith("Reorder"))
    packed = reorder(graph, "ReorderInput", layer.input)
    options = session_options(threads)
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = open_session(model_of_node(node, graph.initializer, packed.shape), options)
    binding = session.io_binding()
    binding.bind_ortvalue_input(node.input[0], aligned_copy(packed))
    binding.bind_output(node.output[0])  # the first run allocates it, and the others reuse it

    def output() -> Array:
        session.run_with_iobinding(binding)
        return reorder(graph, "ReorderOutput", binding.get_outputs()[0].numpy())

    yield Way("NCHWc" if node.domain else "NCHW", lambda: session.run_with_iobinding(binding), output)
