"""What each peer's module provides."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from typing import Protocol

from bench.peers.layer import Array, Layer


class UnsupportedError(Exception):
    """The peer cannot run this layer. The message is the reason that the page gives."""


@dataclass(frozen=True)
class Way:
    """One way to run a layer or a network, with its weights already in the peer's own layout."""

    plan: str
    run: Callable[[], object]
    output: Callable[[], Array]  # runs the layer, and converts the result to NCHW
    calls: int = 1  # how many calls into the package one run makes


class Package(Hashable, Protocol):
    NAME: str
    PACKAGE: str

    def instruction_set(self) -> str: ...


class Peer(Package, Protocol):
    def ways(self, layer: Layer, threads: int) -> Iterator[Way]: ...


class NetworkPeer(Package, Protocol):
    def whole_network(self, model: bytes, x: Array, threads: int) -> Way:
        """Runs an ONNX model. Each run takes its input and gives its output in NCHW."""


def instruction_set_by_lanes(lanes: int) -> str:
    """For a peer whose blocks of channels are as wide as its vectors."""
    return {16: "AVX-512", 8: "AVX or AVX2", 4: "SSE or NEON"}.get(
        lanes, "unknown"
    ) + f" ({lanes} channels a block)"
