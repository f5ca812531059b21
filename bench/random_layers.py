"""Prints a table of seeded random convolutions of every kind, for the benchmark to find slow layers in."""

import argparse
import math
from random import Random

KINDS = ("dense", "strided", "pointwise", "grouped", "depthwise", "dilated", "thin")
COLUMNS = "group,name,batch,channels,filters,size,kernel,stride,padding,dilation,groups"
MULTIPLIES = range(200_000, 2_000_000_000)
MOST_ELEMENTS = 8_000_000


def extents(values: list[int]) -> str:
    return "x".join(map(str, values))


def draw(kind: str, random: Random) -> str | None:
    """A row from the batch on, or nothing if the layer is too small or too large."""

    def between(low: int, high: int) -> int:
        return round(math.exp(random.uniform(math.log(low), math.log(high))))

    def width(high: int) -> int:
        """Mostly a multiple of 8, as in real models."""
        return 8 * between(1, high // 8) + random.choice([0, 0, 0, 1, 4])

    rank = random.choice([1, 2, 2, 2, 3])
    taps = 1 if kind == "pointwise" else random.choice([2, 3, 3, 3, 5, 7])
    kernel = [random.choice([taps, taps, taps, 1]) for _ in range(rank)]
    strides = {"strided": [2, 2, 3], "depthwise": [1, 1, 2], "thin": [1, 2]}
    stride = random.choice(strides.get(kind, [1]))
    dilation = between(2, 24) if kind == "dilated" else 1
    padding = [random.choice([1, 1, 0]) * (k - 1) * dilation // 2 for k in kernel]
    size = [between(1, (50_000, 256, 48)[rank - 1]) for _ in kernel]
    groups, inputs, outputs = 1, width(1024), width(1024)
    if kind == "grouped":
        groups, inputs, outputs = between(2, 32), between(2, 64), between(2, 64)
    elif kind == "depthwise":
        groups, inputs, outputs = width(1024), 1, 1
    elif kind == "thin":
        inputs, outputs = random.sample([between(1, 4), between(1, 64)], 2)
    batch = random.choice([1, 1, 1, 2, 8])
    spans = zip(size, padding, kernel, strict=True)
    pixels = batch * math.prod(
        max((n + 2 * p - (k - 1) * dilation - 1) // stride + 1, 0) for n, p, k in spans
    )
    if pixels * groups * inputs * outputs * math.prod(kernel) not in MULTIPLIES:
        return None
    if batch * math.prod(size) * groups * max(inputs, outputs) > MOST_ELEMENTS:
        return None
    window = f"{extents(kernel)},{stride},{extents(padding)},{dilation}"
    return f"{batch},{groups * inputs},{groups * outputs},{extents(size)},{window},{groups}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=10, help="layers of each kind (default: 10)")
    arguments = parser.parse_args()
    random = Random(arguments.seed)
    print(COLUMNS)
    for kind in KINDS:
        for number in range(arguments.count):
            while (row := draw(kind, random)) is None:
                pass
            print(f"{kind},{kind}-{number},{row}")


if __name__ == "__main__":
    main()
