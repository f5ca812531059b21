"""Times one layer in every peer and in winopool, in turns."""

import math
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache

from bench.peers import with_mnn, with_ncnn, with_onnxruntime, with_torch
from bench.peers.layer import Layer
from bench.peers.peer import Peer, UnsupportedError, Way
from bench.peers.reference import Reference

PEERS: list[Peer] = [with_mnn, with_ncnn, with_onnxruntime, with_torch]
ROUNDS = 3
# MNN's largest Winograd tiles reach 2e-4 in f32. A misplaced tap costs far more.
ALLOWED_ERROR = 1e-3
# A peer whose one run is this many turns long takes no second turn.
OVERLONG_TURNS = 20


@dataclass
class Result:
    peer: str
    plan: str  # or why the peer was skipped
    error: float = math.nan
    overhead_ms: float = math.nan
    turns_ms: list[float] = field(default_factory=list)

    @property
    def ms(self) -> float:
        return statistics.median(self.turns_ms) - self.overhead_ms if self.turns_ms else math.nan


def wait_until_idle() -> None:
    """A pool's threads spin for a while after a run, and would take cores from whoever is next."""
    step = 0.005
    for _ in range(200):
        before = time.process_time()
        time.sleep(step)
        if time.process_time() - before < step / 10:
            return
    raise RuntimeError("a peer's threads keep spinning")


def take_turn(way: Way, turn_ms: float) -> float:
    """The median of as many runs as fit in the turn, and of one at least."""
    samples: list[float] = []
    end = time.perf_counter() + turn_ms / 1e3
    while not samples or time.perf_counter() < end:
        start = time.perf_counter()
        way.run()
        samples.append((time.perf_counter() - start) * 1e3)
    return statistics.median(samples)


@cache
def call_overhead_ms(peer: Peer, kind: str) -> float:
    """What a call costs when the layer is a single pixel."""
    return min(take_turn(way, 10) for way in peer.ways(Layer("", "", kind, 1, 16, 16, (1, 1), (1, 1)), 1))


def best_way(peer: Peer, layer: Layer, threads: int, reference: Reference) -> tuple[Way, float]:
    """The fastest way that gives the right output, and its error."""
    checked = [(way, reference.error(way.output())) for way in peer.ways(layer, threads)]
    right = [(way, error) for way, error in checked if error <= ALLOWED_ERROR]
    if not right:
        raise UnsupportedError(f"wrong output (relative error {min(error for _, error in checked):.1e})")
    return right[0] if len(right) == 1 else min(right, key=lambda pair: take_turn(pair[0], 5))


def compare(
    layer: Layer, threads: int, turn_ms: float, time_ours: Callable[[], float]
) -> tuple[float, list[Result]]:
    """Our milliseconds, and each peer's result."""
    reference = Reference(layer)
    results: list[Result] = []
    running: list[tuple[Way, Result]] = []
    for peer in PEERS:
        try:
            wait_until_idle()
            overhead_ms = call_overhead_ms(peer, layer.kind)
            way, error = best_way(peer, layer, threads, reference)
        except UnsupportedError as reason:
            results.append(Result(peer.NAME, str(reason)))
            continue
        results.append(Result(peer.NAME, way.plan, error, overhead_ms * way.calls))
        running.append((way, results[-1]))

    ours_ms = []
    for _ in range(ROUNDS):
        wait_until_idle()
        ours_ms.append(time_ours())
        for way, result in running:
            if sum(result.turns_ms[:1]) > OVERLONG_TURNS * turn_ms:
                continue
            if threads > 1:
                wait_until_idle()
            result.turns_ms.append(take_turn(way, turn_ms))
    return statistics.median(ours_ms), results
