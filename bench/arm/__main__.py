"""Models convolutions and poolings from bench/layers on Neoverse N1 and V1, beside Arm Compute Library.

A run with neither --name nor --setting regenerates the tables of docs/arm.md.
"""

import argparse
import math
import os
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatch

from bench.arm.cycles import total
from bench.arm.layers import LAYERS
from bench.arm.runs import ROOT, SETTINGS, Model, build_plugin, model
from bench.arm.tables import Models, Results, tables
from bench.peers.layer import Layer

GENERATED = re.compile(r"(<!-- table: (\S+) -->\n).*?(<!-- end -->)", re.DOTALL)
SLOW_PRODUCTS = 10**9  # a convolution with more takes QEMU about ten seconds for each setting
PEERS = ["acl", "neon"]
VARIANTS = ["sve", "nchw", "f16", "bf16"]
ARITHMETICS = ["f16-arithmetic", "bf16-arithmetic"]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tools/dev arm-model", description=__doc__)
    parser.add_argument(
        "--name",
        nargs="+",
        help="only these layers, as in 'resnet-*', or groups: 3x3, 1x1, strided, depthwise, 2d",
    )
    parser.add_argument(
        "--setting", nargs="+", choices=SETTINGS, help="only these; `training` is for pooling"
    )
    parser.add_argument("--hot", type=int, default=0, metavar="N", help="list each run's N costliest blocks")
    return parser.parse_args()


def select_layers(patterns: list[str]) -> list[Layer]:
    return [
        layer
        for layer in LAYERS
        if any(fnmatch(layer.name, pattern) or pattern == layer.group for pattern in patterns)
    ]


def usual_settings(layer: Layer) -> list[str]:
    if layer.kind != "conv":
        return [*PEERS, *VARIANTS, "training"]
    if layer.group != "3x3":
        return PEERS + ARITHMETICS
    products = math.prod((layer.channels, layer.filters, *layer.kernel, *layer.output_size))
    return PEERS if products > SLOW_PRODUCTS else PEERS + VARIANTS + ARITHMETICS


def describe(title: str, modelled: Model, hot: int) -> str:
    """The blocks that it lists are priced for the first core."""
    cycles = "".join(f" {core.name} {total(blocks):>11,.0f}" for core, blocks in modelled.blocks.items())
    lines = [f"{title:<36}{cycles:>30}  {modelled.plan}"]
    blocks = next(iter(modelled.blocks.values()))
    for block in blocks[:hot]:
        share = block.cycles / total(blocks)
        lines.append(f"  {share:.1%}: {block.executions} times {block.cycles_each:.2f} cycles")
        lines += (f"    {instruction}" for instruction in block.instructions)
    return "\n".join(lines)


def main() -> None:
    arguments = parse_arguments()
    layers = select_layers(arguments.name or ["*"])
    if not layers:
        sys.exit(f"no modelled layer matches {' '.join(arguments.name)}")

    if "training" in (arguments.setting or []) and any(layer.kind == "conv" for layer in layers):
        sys.exit("--setting training is for pooling only: add --name 2d")

    def model_layer(layer: Layer) -> Models:
        models = {}
        for name in arguments.setting or usual_settings(layer):
            models[name] = model(layer, SETTINGS[name])
            print(describe(f"{layer.name} {name}", models[name], arguments.hot), flush=True)
        return models

    build_plugin()
    with ThreadPoolExecutor(int(os.environ.get("JOBS", 0)) or os.cpu_count()) as threads:
        results = list(zip(layers, threads.map(model_layer, layers), strict=True))
    if arguments.name or arguments.setting:
        return
    by_group: dict[str, Results] = {}
    for layer, models in results:
        by_group.setdefault(layer.group, {})[layer.name] = models
    by_marker = tables(by_group)
    page = ROOT / "docs/arm.md"
    text = page.read_text(encoding="utf-8")
    text = GENERATED.sub(lambda match: f"{match[1]}\n{by_marker[match[2]]}\n\n{match[3]}", text)
    page.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
