"""The benchmark runs in every mode and reports what it was asked for. No test looks at how long it took."""

import csv
import re
import subprocess
import sys
from pathlib import Path

import pytest
from running import Program

CONV = """group,name,batch,channels,filters,size,kernel,stride,padding,dilation,groups
a,square,1,16,24,9x10,3x3,1,1x1,1,1
a,grouped,2,8,12,20,3,2,1,2,2
b,volume,1,4,4,5x6x7,3,1,1,1,1
"""
TRANSPOSED = """group,name,batch,channels,filters,size,kernel,stride,padding,dilation,groups,op,Output Padding
a,plain,1,16,24,9x10,3,1,1,1,1,conv,
a,square,1,16,24,9x10,3,2,1,1,1,transposed,1x0
a,grouped,2,8,12,20,8,4,2,1,2,transposed,
b,volume,1,4,4,3x4x5,2,2,0,1,1,transposed,0
"""
POOL = """group,name,batch,channels,size,kind,kernel,stride,padding
a,square,1,16,9x10,max,3x3,2,1x1
a,grouped,2,3,20,avg-exclude-pad,3,1,1
b,volume,1,4,5x6x7,avg-include-pad,2,2,0
"""


def results(bench: Program, layers: str, flags: str) -> list[dict[str, str]]:
    Path("layers.csv").write_text(layers)
    assert "name" in bench.run(f"layers.csv --budget 0 --csv results.csv {flags}")
    return list(csv.DictReader(Path("results.csv").read_text().splitlines()))


def test_random_layers_are_seeded_and_run(bench: Program) -> None:
    def draw(seed: int) -> str:
        script = Path(__file__).parents[2] / "bench/random_layers.py"
        return subprocess.check_output([sys.executable, script, f"--seed={seed}", "--count=1"], text=True)

    assert draw(1) == draw(1) != draw(2)
    assert len({row["group"] for row in results(bench, draw(1), "--alone")}) == 7


@pytest.mark.parametrize(("layers", "column"), [(CONV, "gemm_ms"), (POOL, "floor_ms")], ids=["conv", "pool"])
@pytest.mark.parametrize(
    "flags",
    ["--input relu", "--layout nchw --threads 2 --input sparse", "--dtype bf16", "--dtype f16 --alone"],
)
def test_compare(bench: Program, layers: str, column: str, flags: str) -> None:
    rows = results(bench, layers, flags)
    assert [row["name"] for row in rows] == ["square", "grouped", "volume"]
    for row in rows:
        assert all(row[name] for name in ("plan", "ours_ms", column))
        if row["onednn_ms"]:
            assert float(row["speedup"]) == pytest.approx(
                float(row["onednn_ms"]) / float(row["ours_ms"]), 1e-4
            )


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
@pytest.mark.parametrize("kind", ["heatmap", "spikes", "dark", "offset", "wild", "wild --dtype f16"])
def test_every_kind_of_input_passes_the_check(bench: Program, kind: str, layout: str) -> None:
    rows = results(bench, CONV, f"--input {kind} --layout {layout}")
    assert [row["name"] for row in rows] == ["square", "grouped", "volume"]


def test_f16_arithmetic_passes_the_check(bench: Program) -> None:
    for row in results(bench, TRANSPOSED, "--dtype f16 --f16-arithmetic --alone"):
        assert float(row["error"] or 0) <= (3e-3 if " in f16 arithmetic" in row["plan"] else 2**-11)


@pytest.mark.parametrize(
    ("layers", "flags"),
    [(CONV, ""), (CONV, "--dtype bf16"), (CONV, "--dtype f16 --training"), (POOL, "--dtype f16")],
    ids=["f32", "bf16", "training", "pool"],
)
def test_f16_arithmetic_is_only_for_f16_inference(bench: Program, layers: str, flags: str) -> None:
    Path("layers.csv").write_text(layers)
    assert "--f16-arithmetic" in bench.refusal(f"layers.csv --f16-arithmetic {flags}")


def test_bf16_layers_get_bf16_filters(bench: Program) -> None:
    wide, narrow = (
        int(
            results(bench, CONV, f"--mode setup --name square --algorithm direct --dtype {dtype}")[0][
                "packed_bytes"
            ]
        )
        for dtype in ("f32", "bf16")
    )
    assert narrow < wide


def test_sweep_tries_only_what_applies(bench: Program) -> None:
    square, strided = results(bench, CONV, "--mode sweep --group a")
    assert all(choice in square["forced"] for choice in ("direct=", "2x2=", "4x6=", "6x6="))
    assert all(choice in strided["forced"] for choice in ("direct=", "2=", "6="))
    assert "x" not in strided["forced"]  # a 1-D layer has no 2-D tile


def test_setup_obeys_a_forced_tile(bench: Program) -> None:
    (small,), (large,) = (results(bench, CONV, f"--mode setup --name 'sq*' --tile {tile}") for tile in (2, 6))
    assert int(small["packed_bytes"]) < int(large["packed_bytes"])


def test_refusal_names_the_line_or_the_filter(bench: Program) -> None:
    Path("layers.csv").write_text(CONV)
    assert "no layer" in bench.refusal("layers.csv --group c")
    Path("layers.csv").write_text(CONV + "b,wrong,1,4,4,8x8,3,0,1,1,1\n")
    assert "line 5: stride" in bench.refusal("layers.csv")


@pytest.mark.parametrize("flags", ["--layout nchw --threads 2", "--dtype bf16"])
def test_training(bench: Program, flags: str) -> None:
    rows = results(bench, POOL, f"--training {flags}")
    assert [("argmax" in row["plan"], "backward" in row["plan"]) for row in rows] == [
        (True, True),
        (False, True),
        (False, True),
    ]


@pytest.mark.parametrize(
    "flags",
    [
        "--gradient sparse",
        "--layout nchw --threads 2 --gradient mixed",
        "--dtype bf16 --gradient relu",
        "--dtype f16 --gradient mixed",
    ],
)
def test_a_convolution_step_passes_the_check(bench: Program, flags: str) -> None:
    rows = results(bench, TRANSPOSED, f"--training --batch 3 {flags}")
    assert len(rows) == 4
    for row in rows:
        assert "weight gradient" in row["plan"]
        assert all(row[name] for name in ("ours_ms", "y_ms", "dx_ms", "dw_ms"))


def test_a_step_reports_the_tiles_that_fell_back(bench: Program) -> None:
    def shares(flags: str) -> list[str]:
        (row,) = results(bench, CONV, f"--training --name square {flags}")
        return [row[name] for name in ("y_fell", "dx_fell", "dw_fell")]

    assert shares("--algorithm direct") == ["", "", ""]
    assert shares("--tile 6") == ["0", "0", "0"]
    forward, input_gradient, _ = map(float, shares("--tile 6 --gradient mixed"))
    assert forward == 0 < input_gradient <= 1


def test_batch_drops_the_layers_that_it_makes_alike(bench: Program) -> None:
    layers = CONV + "a,again,4,16,24,9x10,3x3,1,1x1,1,1\n"
    assert [row["name"] for row in results(bench, layers, "--group a")] == ["square", "grouped", "again"]
    assert [row["name"] for row in results(bench, layers, "--group a --batch 2")] == ["square", "grouped"]


@pytest.mark.parametrize(
    "flags", ["--gradient relu", "--training --mode sweep", "--training --padding-mode reflect"]
)
def test_refuses_what_does_not_go_with_training(bench: Program, flags: str) -> None:
    Path("layers.csv").write_text(CONV)
    assert "--training" in bench.refusal(f"layers.csv {flags}")


@pytest.mark.parametrize("flags", ["", "--layout nchw --threads 2", "--dtype bf16"])
def test_transposed(bench: Program, flags: str) -> None:
    rows = results(bench, TRANSPOSED, flags)
    assert ["transposed" in row["plan"] for row in rows] == [False, True, True, True]


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
@pytest.mark.parametrize(
    ("flags", "has_pass"),
    [
        ("--padding-mode reflect", False),
        ("--padding-mode circular --input-affine --threads 2", True),
        ("--padding-mode replicate --input-activation leaky-relu:0.1", True),
        ("--input-affine --input-activation silu", True),
        ("--input-activation gelu --dtype f16", False),
    ],
)
def test_fused_operations(bench: Program, flags: str, has_pass: bool, layout: str) -> None:
    rows = results(bench, CONV, f"{flags} --layout {layout}")
    assert [(bool(row["over_plain"]), bool(row["over_apart"])) for row in rows] == [(True, has_pass)] * 3


def test_long_names_keep_the_columns_in_line(bench: Program) -> None:
    layers = CONV.replace("b,volume", '"a rather long group","a volume, with a ""longer"" name"')
    assert results(bench, layers, "")[2]["name"] == 'a volume, with a "longer" name'
    lines = bench.run("layers.csv --budget 0 --mode setup").splitlines()[2:6]
    assert len({next(re.finditer(r"setup_ms|\d\.\d{4}", line)).end() for line in lines}) == 1


@pytest.mark.parametrize(
    "layers",
    [
        CONV.replace(",", ";"),
        CONV.replace(",", "\t"),
        CONV.replace(",", " , "),
        "\ufeff" + CONV.replace("\n", "\r\n"),
        "\n" + CONV.replace("\n", "\n \n,,,\n"),
        CONV.replace("batch,channels", "Batch,CHANNELS").rstrip(),
        re.sub(r"[^,\n]+", r'"\g<0>"', CONV),
    ],
    ids=["semicolons", "tabs", "spaces", "windows", "blank-lines", "capitals", "quotes"],
)
def test_a_table_reads_the_same_however_it_was_saved(bench: Program, layers: str) -> None:
    def read(table: str) -> list[tuple[str, ...]]:
        return [
            (row["group"], row["name"], row["packed_bytes"]) for row in results(bench, table, "--mode setup")
        ]

    assert read(layers) == read(CONV)


@pytest.mark.parametrize(
    ("layers", "reason"),
    [
        (CONV.encode("utf-16"), "not UTF-8 text"),
        (CONV.replace("\n", "\r").encode(), "lines end in CR alone"),
        (CONV.replace(",", "|").encode(), "line 1: the first line must name the columns"),
        (CONV.replace("filters", "Batch").encode(), "line 1: the header has column 'batch' twice"),
        (CONV.replace("batch", "images").encode(), "no column 'batch', only 'channels'"),
        (CONV.replace("grouped", '"grouped').encode(), "line 3: a quote is not closed"),
        (CONV.replace("volume,", "").encode(), "line 4: it has 10 field(s), but the header has 11"),
        (TRANSPOSED.replace(",conv,", ",conv,1").encode(), "line 2: only a transposed layer"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unreadable_table_is_refused_with_the_cause(bench: Program, layers: bytes, reason: str) -> None:
    Path("layers.csv").write_bytes(layers)
    assert reason in bench.refusal("layers.csv --csv results.csv")
