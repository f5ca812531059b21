"""Rows of results, and the CSV files that hold them."""

import csv
import math
from collections.abc import Iterable
from pathlib import Path

Row = dict[str, str]


def read_rows(path: Path) -> list[Row]:
    """A part that has never been run has no rows."""
    if not path.exists():
        return []
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def write_rows(path: Path, rows: list[Row]) -> None:
    columns = list(dict.fromkeys(column for row in rows for column in row))
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, columns, lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


def to_field(value: float) -> str:
    return "" if math.isnan(value) else f"{value:.6g}"


def where(rows: Iterable[Row], **wanted: str) -> list[Row]:
    return [row for row in rows if wanted.items() <= row.items()]


def group_by(rows: Iterable[Row], *columns: str) -> dict[tuple[str, ...], list[Row]]:
    """In order of first appearance."""
    groups: dict[tuple[str, ...], list[Row]] = {}
    for row in rows:
        groups.setdefault(tuple(row[column] for column in columns), []).append(row)
    return groups


def values(rows: Iterable[Row], column: str) -> dict[str, float]:
    """By layer, for the layers that have one."""
    return {row["name"]: float(row[column]) for row in rows if row.get(column)}
