"""The ResNet example, on random weights and on photos that Pillow writes."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps
from resnet_model import CLASSES, Model, Tensor, logits, random_model, safetensors
from running import Program, saved

MEAN = np.array([0.485, 0.456, 0.406])
DEVIATION = np.array([0.229, 0.224, 0.225])


@pytest.fixture(scope="module")
def resnet() -> Program:
    if not os.environ.get("RESNET"):
        pytest.skip("the example was not built")
    return Program(Path(os.environ["RESNET"]).resolve())


@pytest.fixture(scope="module")
def model() -> Model:
    return random_model()


@pytest.fixture(scope="module")
def weights(model: Model, tmp_path_factory: pytest.TempPathFactory) -> Path:
    path = tmp_path_factory.mktemp("model") / "model.safetensors"
    path.write_bytes(safetensors(model))
    return path


@pytest.fixture(autouse=True)
def remove_large_files(empty_folder: None) -> Iterator[None]:
    yield
    Path("other.safetensors").unlink(missing_ok=True)


def error(expected: Tensor) -> float:
    return float(np.linalg.norm(np.load("y.npy") - expected) / np.linalg.norm(expected))


# A 16-bit run rounds 20 times in a row. These bounds are twice the type's epsilon.
@pytest.mark.parametrize(("dtype", "bound"), [("f32", 1e-5), ("f16", 2**-9), ("bf16", 2**-6)])
def test_logits(resnet: Program, model: Model, weights: Path, dtype: str, bound: float) -> None:
    x = saved("x", 1, 3, 75, 98)
    resnet.run(f"{weights} x.npy --dtype {dtype} --save-logits y.npy")
    assert error(logits(model, x)) < bound


def test_resnet_50(resnet: Program) -> None:
    model = random_model(50)
    Path("other.safetensors").write_bytes(safetensors(model))
    x = saved("x", 1, 3, 64, 75)
    output = resnet.run("other.safetensors x.npy --threads 2 --save-logits y.npy")
    assert error(logits(model, x)) < 1e-5
    assert output.count(" ms") == 57  # 54 convolutions, 2 poolings and the total


def test_refuses_labels_before_it_runs(resnet: Program, weights: Path) -> None:
    np.save("x", np.full((1, 3, 8, 8), np.nan, np.float32))
    assert "logits are not finite" in resnet.refusal(f"{weights} x.npy")
    Path("labels.txt").write_text("cat\ndog\n")
    assert "2 lines, but the model has 10" in resnet.refusal(f"{weights} x.npy --labels labels.txt")
    assert "cannot read missing.txt" in resnet.refusal(f"{weights} x.npy --labels missing.txt")


def test_threads_and_repeats_change_no_bit(resnet: Program, weights: Path) -> None:
    saved("x", 1, 3, 64, 64)
    resnet.run(f"{weights} x.npy --save-logits once.npy")
    resnet.run(f"{weights} x.npy --save-logits again.npy --threads 3 --repeat 2")
    assert Path("once.npy").read_bytes() == Path("again.npy").read_bytes()


def test_reads_16_bit_weights(resnet: Program, model: Model) -> None:
    half = model["conv1.weight"].astype(np.float16)
    brain = (model["fc.weight"].view(np.uint32) >> 16).astype(np.uint16)
    Path("other.safetensors").write_bytes(safetensors(model | {"conv1.weight": half, "fc.weight": brain}))
    x = saved("x", 1, 3, 1, 1)
    resnet.run("other.safetensors x.npy --save-logits y.npy")
    widened = (brain.astype(np.uint32) << 16).view(np.float32)
    assert error(logits(model | {"conv1.weight": half, "fc.weight": widened}, x)) < 1e-5


def test_prints_the_top_five_and_every_layer(resnet: Program, model: Model, weights: Path) -> None:
    odds = np.exp(logits(model, saved("x", 1, 3, 32, 32)))
    Path("labels.txt").write_text("".join(f"name {i}\r\n" for i in range(CLASSES)))
    output = resnet.run(f"{weights} x.npy --labels labels.txt")
    printed = re.findall(r"([\d.]+)%  class (\d+) +name \2\n", output)
    top = np.argsort(-odds)[:5]
    assert [int(number) for _, number in printed] == list(top)
    assert [float(share) for share, _ in printed] == pytest.approx(100 * odds[top] / odds.sum(), abs=0.01)
    assert output.count(" ms") == 24  # 21 convolutions, 2 poolings and the total


def photo(width: int, height: int) -> Image.Image:
    """Smooth colours, with grain that would alias in a careless resize."""
    random = np.random.default_rng(1)
    smooth = Image.fromarray(random.integers(40, 180, (20, 20, 3), np.uint8)).resize((width, height))
    return Image.fromarray(np.asarray(smooth) + random.integers(0, 40, (height, width, 3), np.uint8))


def assert_prepared_as_in_timm(resnet: Program, weights: Path, name: str) -> None:
    upright = ImageOps.exif_transpose(Image.open(name)).convert("RGB")
    width, height = (235 * side // min(upright.size) for side in upright.size)
    left, top = round((width - 224) / 2), round((height - 224) / 2)
    resized = upright.resize((width, height), Image.Resampling.BICUBIC)
    expected = np.asarray(resized)[top : top + 224, left : left + 224]
    resnet.run(f"{weights} {name} --save-input x.npy")
    levels = (np.load("x.npy")[0].transpose(1, 2, 0) * DEVIATION + MEAN) * 255
    # Pillow rounds between its two passes, and JPEG decoders round differently.
    assert np.abs(levels - expected).mean() < 0.5


@pytest.mark.parametrize(
    ("mode", "width", "height"), [("RGB", 1001, 750), ("L", 100, 161), ("RGBA", 235, 240), ("P", 3000, 60)]
)
def test_prepares_a_photo(resnet: Program, weights: Path, mode: str, width: int, height: int) -> None:
    image = photo(width, height).convert(mode)
    if mode == "RGBA":
        image.putalpha(image.convert("L"))
    image.save("photo.png")
    assert_prepared_as_in_timm(resnet, weights, "photo.png")


@pytest.mark.parametrize(("name", "orientation"), [*(("a.jpg", i) for i in range(2, 9)), ("a.png", 6)])
def test_turns_a_photo_upright(resnet: Program, weights: Path, name: str, orientation: int) -> None:
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    photo(400, 300).save(name, exif=exif)
    assert_prepared_as_in_timm(resnet, weights, name)


@pytest.mark.parametrize(
    ("name", "value", "reason"),
    [
        ("layer1.2.conv1.weight", np.zeros(1, np.float32), "an extra tensor, layer1.2.conv1.weight"),
        ("conv1.weight", np.zeros((64, 3, 3, 3), np.float32), "shape (64, 3, 3, 3), not (64, 3, 7, 7)"),
        ("layer1.0.conv3.weight", np.zeros(1, np.float32), "shape (64, 64, 3, 3), not (64, 64, 1, 1)"),
        ("bn1.bias", None, "nor a ResNet-50: it has no tensor bn1.bias"),
        ("bn1.bias", np.zeros(64, np.int64), "bn1.bias has type I64"),
        ("bn1.running_var", np.full(64, -1, np.float32), "not finite"),
    ],
)
def test_refuses_another_model(
    resnet: Program, model: Model, name: str, value: Tensor | None, reason: str
) -> None:
    changed = {key: values for key, values in {**model, name: value}.items() if values is not None}
    Path("other.safetensors").write_bytes(safetensors(changed))
    saved("x", 1, 3, 8, 8)
    assert reason in resnet.refusal("other.safetensors x.npy --save-logits y.npy")


def test_refuses_a_damaged_model(resnet: Program) -> None:
    whole = safetensors({"conv1.weight": np.zeros(3, np.float32)})
    pair = safetensors({"a": np.zeros(3, np.float32), "b": np.zeros(3, np.float32)})
    saved("x", 1, 3, 8, 8)
    for damaged, reason in [
        (b"", "it is not a safetensors file"),
        (b"PK\x03\x04, as a PyTorch pickle starts", "it is not a safetensors file"),
        (b"\x80\x02}q\x00", "it is not a safetensors file, but a pickle"),
        (pair.replace(b"[12, 24]", b"[ 8, 20]"), "tensors a and b overlap"),
        (pair.replace(b"[12, 24]", b"[ 0, 12]"), "tensors a and b overlap"),
        (whole[:20], "it is cut short in its header"),
        (whole[:-1], "it is cut short: tensor conv1.weight"),
        (whole.replace(b":", b";"), "its header is not valid JSON"),
        (whole.replace(b"[0, 12]", b"[12, 0]"), "tensor conv1.weight has no valid data_offsets"),
        (whole.replace(b"[3]", b"[4]"), "tensor conv1.weight has 12 bytes, but its shape needs 16"),
    ]:
        Path("bad").write_bytes(damaged)
        assert f"cannot read bad: {reason}" in resnet.refusal("bad x.npy")


def test_refuses_a_bad_image(resnet: Program, weights: Path) -> None:
    assert "cannot read missing.jpg: No such file" in resnet.refusal(f"{weights} missing.jpg")
    for name in "cut.jpg", "cut.png":
        photo(64, 64).save(name)
        os.truncate(name, Path(name).stat().st_size - 200)
        assert f"cannot read {name}: it is damaged, cut short" in resnet.refusal(f"{weights} {name}")
    photo(64, 64).save("a.bmp")
    assert "not a JPEG, PNG or .npy" in resnet.refusal(f"{weights} a.bmp")
    assert "but a safetensors file" in resnet.refusal(f"{weights} {weights}")
    saved("nhwc", 1, 8, 8, 3)
    assert "(1, 3, height, width)" in resnet.refusal(f"{weights} nhwc.npy")
