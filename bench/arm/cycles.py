"""Turns counts of executed AArch64 blocks into core-bound cycles.

A block costs llvm-mca's reciprocal throughput, or the time to decode it if that is longer. This sees the
instruction mix, spills and scalar code. It does not see caches, latency chains or overlap between blocks.
"""

import json
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

Counts = Counter[str]  # executions, by a block's machine code in hex
WORD = 8  # hex digits in an instruction
PAGE = 4096  # bytes


@dataclass(frozen=True)
class Core:
    name: str
    llvm_name: str
    decode_width: int
    fma_bits: int  # of operand, in each cycle


N1 = Core("N1", "neoverse-n1", 4, 256)
V1 = Core("V1", "neoverse-v1", 8, 512)
SVE_BITS = 256  # as on V1


@dataclass(frozen=True)
class Block:
    instructions: Sequence[str]
    executions: int
    cycles_each: float

    @property
    def cycles(self) -> float:
        return self.executions * self.cycles_each

    def fma_cycles(self, core: Core) -> float:
        """What its vector FMAs alone would take."""
        registers = re.findall(r"^fm(?:la|ad)\s+([vz])", "\n".join(self.instructions), re.MULTILINE)
        return self.executions * sum(SVE_BITS if kind == "z" else 128 for kind in registers) / core.fma_bits


def run(command: Sequence[str | Path], stdin: str = "") -> str:
    done = subprocess.run(command, input=stdin, text=True, capture_output=True, check=False)
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed ({done.returncode}):\n{done.stderr[-2000:]}")
    return done.stdout


def falls_through(code: str) -> bool:
    """Whether the last instruction is outside the encodings of branches and system instructions."""
    return int.from_bytes(bytes.fromhex(code[-WORD:]), "little") >> 26 & 0b111 != 0b101


def read_counts(log: Path) -> Counts:
    """QEMU cuts a block at the end of a page. Its parts are joined, or cycles would depend on the linker."""
    rows = [line.split() for line in log.read_text().splitlines()]
    if not rows:
        sys.exit(f"{log} is empty: the program ran nothing between two marks")
    code_at = {int(address): code for _, address, code in rows}
    counts: Counts = Counter()
    for executions, address, code in rows:
        end = int(address) + len(code) // 2
        rest = code_at.get(end, "") if end % PAGE == 0 and falls_through(code) else ""
        counts[code + rest] += int(executions)
        counts[rest] -= int(executions)
    return +counts


def words(code: str) -> list[str]:
    return [code[i : i + WORD] for i in range(0, len(code), WORD)]


def disassemble(codes: Iterable[str]) -> dict[str, list[str]]:
    blocks = {code: words(code) for code in codes}
    distinct = sorted({word for block in blocks.values() for word in block})
    source = " ".join(hex(byte) for byte in bytes.fromhex("".join(distinct)))
    listing = run(["llvm-mc-19", "--disassemble", "-triple=aarch64", "-mattr=+all"], source)
    lines = [line.split("//")[0].strip() for line in listing.splitlines() if re.match(r"\s+[a-z]", line)]
    text = dict(zip(distinct, lines, strict=True))
    return {code: [text[word] for word in block] for code, block in blocks.items()}


def price(counts: Counts, core: Core) -> list[Block]:
    """The costliest block comes first. An instruction that the core lacks is an error."""
    listings = disassemble(counts)
    # The nop keeps a region from being empty, where llvm-mca skips its only instruction.
    source = [
        line for lines in listings.values() for line in ("# LLVM-MCA-BEGIN", *lines, "nop", "# LLVM-MCA-END")
    ]
    flags = [
        "-iterations=1",
        "-all-views=false",
        "-summary-view",
        "-skip-unsupported-instructions=lack-sched",
        "-json",
    ]
    report = run(
        ["llvm-mca-19", "-mtriple=aarch64", f"-mcpu={core.llvm_name}", *flags], "\n".join([*source, ""])
    )
    blocks = (
        Block(
            lines,
            counts[code],
            max(region["SummaryView"]["BlockRThroughput"], len(lines) / core.decode_width),
        )
        for (code, lines), region in zip(listings.items(), json.loads(report)["CodeRegions"], strict=True)
    )
    return sorted(blocks, key=lambda block: -block.cycles)


def total(blocks: Iterable[Block]) -> float:
    return sum(block.cycles for block in blocks)
