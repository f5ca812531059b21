"""Times one whole network in every peer that runs ONNX models and in winopool, in turns."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from bench.peers import with_mnn, with_onnxruntime, with_openvino
from bench.peers.compare import ROUNDS, Result, take_turn, wait_until_idle
from bench.peers.layer import Array
from bench.peers.network import Network
from bench.peers.peer import NetworkPeer, Way

PEERS: list[NetworkPeer] = [with_onnxruntime, with_openvino, with_mnn]
# A deep network of random weights magnifies rounding. A wrong layer gives an error near 1.
ALLOWED_ERROR = 1e-3
ALLOWED_PEER_ERROR = 5e-2


class Contest:
    """`benchmark` runs the network benchmark with some flags, and returns its milliseconds."""

    def __init__(self, table: Path, folder: Path, benchmark: Callable[..., float]) -> None:
        network = Network(table)
        self.name = table.stem
        self.models = network.models()
        self.expected = network(network.input.double()).numpy().ravel()
        self.output = folder / "y.npy"
        np.save(folder / "x.npy", network.input.numpy())
        np.save(folder / "w.npy", network.flat_weights())
        files = (table, f"--input={folder}/x.npy", f"--weights={folder}/w.npy", f"--output={self.output}")
        self.benchmark = partial(benchmark, *files)

    def time_ours(self, threads: int, runs: int) -> float:
        return self.benchmark(f"--threads={threads}", f"--repeat={runs}")

    def checked(self, name: str, plan: str, output: Array, allowed: float) -> Result:
        error = float(np.linalg.norm(output.ravel() - self.expected) / np.linalg.norm(self.expected))
        if not error <= allowed:
            raise RuntimeError(f"{name}'s output for {self.name} is wrong: its relative error is {error:.1e}")
        return Result(name, plan, error, overhead_ms=0)

    def fastest_ways(self, threads: int, turn_ms: float) -> Iterator[tuple[Way, Result]]:
        for peer in PEERS:
            wait_until_idle()
            ways = [peer.whole_network(model, x, threads) for model, x in self.models]
            way = ways[0] if len(ways) == 1 else min(ways, key=lambda way: warm_turn(way, turn_ms / 2))
            yield way, self.checked(peer.NAME, way.plan, way.output(), ALLOWED_PEER_ERROR)

    def run(self, threads: int, turn_ms: float) -> tuple[Result, list[Result]]:
        """Our result, and each peer's."""
        runs = math.ceil(turn_ms / self.time_ours(threads, 1))
        ours = self.checked("winopool", "", np.load(self.output), ALLOWED_ERROR)
        peers = list(self.fastest_ways(threads, turn_ms))
        for _ in range(ROUNDS):
            wait_until_idle()
            ours.turns_ms.append(self.time_ours(threads, runs))
            for way, result in peers:
                result.turns_ms.append(warm_turn(way, turn_ms))
        return ours, [result for _, result in peers]


def warm_turn(way: Way, turn_ms: float) -> float:
    """Starts with a run that is not timed, as the network benchmark does."""
    wait_until_idle()
    way.run()
    return take_turn(way, turn_ms)
