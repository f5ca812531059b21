"""OpenVINO, for whole networks only."""

import openvino

from bench.peers.layer import Array
from bench.peers.peer import Way

NAME = "OpenVINO"
PACKAGE = "openvino"


def instruction_set() -> str:
    return "kernels generated for this processor"


def whole_network(model: bytes, x: Array, threads: int) -> Way:
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "f32",  # the default is bf16 wherever the processor has it
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_HYPER_THREADING": True,
        "ENABLE_CPU_PINNING": False,  # no other contender's threads are pinned
    }
    core = openvino.Core()
    request = core.compile_model(core.read_model(model), "CPU", settings).create_infer_request()
    request.set_input_tensor(openvino.Tensor(x))

    def run() -> Array:
        y: Array = request.infer(share_outputs=True)[0]
        return y

    return Way("latency", run, run)
