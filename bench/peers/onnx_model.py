"""A layer as an ONNX model, which both MNN and ONNX Runtime read."""

from collections.abc import Sequence

import onnx
from onnx import helper, numpy_helper

from bench.peers.layer import Extents, Layer


def model_of_node(node: onnx.NodeProto, constants: Sequence[onnx.TensorProto], shape: Extents) -> bytes:
    source = helper.make_tensor_value_info(node.input[0], onnx.TensorProto.FLOAT, shape)
    result = helper.make_tensor_value_info(node.output[0], onnx.TensorProto.FLOAT, None)
    used = [constant for constant in constants if constant.name in node.input]
    opsets = [helper.make_opsetid("", 21), *([helper.make_opsetid(node.domain, 1)] if node.domain else [])]
    graph = helper.make_graph([node], "layer", [source], [result], used)
    return bytes(helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString())


def to_node(layer: Layer) -> onnx.NodeProto:
    window = {"kernel_shape": layer.kernel, "strides": layer.stride, "pads": layer.padding * 2}
    if layer.kind == "conv":
        return helper.make_node(
            "Conv", ["x", "w", "b"], ["y"], dilations=layer.dilation, group=layer.groups, **window
        )
    operator = "MaxPool" if layer.kind == "max" else "AveragePool"
    if layer.is_global:
        return helper.make_node("Global" + operator, ["x"], ["y"])
    divisor = {"count_include_pad": 1} if layer.kind == "avg-include-pad" else {}
    return helper.make_node(operator, ["x"], ["y"], **window, **divisor)


def model_of_layer(layer: Layer) -> bytes:
    constants = {"w": layer.weights, "b": layer.bias} if layer.kind == "conv" else {}
    tensors = [numpy_helper.from_array(values, name) for name, values in constants.items()]
    return model_of_node(to_node(layer), tensors, layer.input.shape)
