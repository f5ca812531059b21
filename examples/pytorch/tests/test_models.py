"""Whole models, and the parts of PyTorch that must keep working around the kernels."""

import copy
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import winopool_torch
from torch import nn
from torch.autograd import forward_ad
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

LAYOUTS = [torch.contiguous_format, torch.channels_last]


def network():
    return nn.Sequential(
        *(nn.Conv2d(3, 32, 3, padding=1), nn.Tanh(), nn.MaxPool2d(3, 2, 1)),
        *(nn.Conv2d(32, 32, 3, padding=1), nn.Tanh(), nn.AvgPool2d(2)),
        *(nn.ConvTranspose2d(32, 8, 4, 2, 1), nn.AdaptiveAvgPool2d(3), nn.Flatten(), nn.Linear(72, 4)),
    )


def both(function):
    """Its results on winopool and on stock PyTorch."""
    winopool_torch.disable()
    expected = function()
    winopool_torch.enable()
    return function(), expected


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
def test_loss_curve_matches_over_200_steps(layout):
    torch.set_num_threads(1)
    start, labels = network().to(memory_format=layout), torch.randint(4, (200, 8))
    images = torch.randn(200, 8, 3, 16, 16) + 0.3 * torch.randn(4, 3, 1, 1)[labels]

    def train():
        model, losses = copy.deepcopy(start), []
        optimizer = torch.optim.SGD(model.parameters(), lr=0.02, momentum=0.9)
        for x, y in zip(images, labels, strict=True):
            optimizer.zero_grad()
            losses.append(nn.functional.cross_entropy(model(x), y))
            losses[-1].backward()
            optimizer.step()
        return torch.stack(losses).detach()

    actual, expected = both(train)
    print(f"loss {expected[0]:.2f} to {expected[-1]:.2f}, apart by {(actual - expected).abs().max():.1e}")
    assert expected[-20:].mean() < expected[:20].mean() / 4
    assert_close(actual, expected, rtol=0, atol=1e-3)
    assert set(winopool_torch.counts().values()) == {(600, 0)}


def in_inference_mode(model, x):
    with torch.inference_mode():
        return model(x.clone())


def without_grad(model, x):
    with torch.no_grad():
        return model(x)


def double_backward(model, x):
    (dx,) = torch.autograd.grad(model(x).square().sum(), x, create_graph=True)
    return torch.autograd.grad(dx.square().sum(), [x, model[0].weight])


def forward_mode(model, x):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(model(forward_ad.make_dual(x, x.cos()))).tangent


def checkpointed(model, x):
    return torch.autograd.grad(checkpoint(model, x, use_reentrant=False).sum(), x)


def per_sample_gradients(model, x):
    return torch.func.vmap(torch.func.grad(lambda image: model(image[None]).sum()))(x)


def batched_backward(model, x):
    return torch.autograd.functional.jacobian(model, x, vectorize=True)


def compiled(model, x):
    torch.compiler.reset()
    return torch.autograd.grad(torch.compile(model, backend="aot_eager", dynamic=True)(x).sum(), x)


def on_many_threads(model, x):
    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(lambda i: torch.autograd.grad(model(x[..., i:]).sum(), x), range(8)))


@pytest.mark.parametrize(
    "use",
    [
        *(in_inference_mode, without_grad, double_backward, forward_mode, checkpointed),
        *(per_sample_gradients, batched_backward, compiled, on_many_threads),
    ],
)
def test_pytorch_features_agree(use):
    model, x = network(), torch.randn(2, 3, 16, 16, requires_grad=True)
    assert_close(*both(lambda: use(model, x)))
    assert winopool_torch.counts()["convolution"].winopool >= 3
    assert winopool_torch.counts()["pooling"].winopool >= 2


def test_autocast():
    model, x = network(), torch.randn(2, 3, 16, 16, requires_grad=True)

    def step():
        with torch.autocast("cpu", torch.bfloat16):
            y = model(x)
        return y, torch.autograd.grad(y.sum(), model[3].weight)[0]

    for actual, expected in zip(*both(step), strict=True):
        assert actual.dtype == expected.dtype
        assert (actual - expected).norm() < 2**-6 * expected.norm()
    assert set(winopool_torch.counts().values()) <= {(3, 0), (2, 0)}


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
def test_nothing_is_copied(layout):
    model = network()[:-2].to(memory_format=layout)
    x = torch.randn(2, 3, 16, 16).contiguous(memory_format=layout).requires_grad_()
    dy = torch.randn_like(model(x))
    winopool_torch.enable()
    with torch.profiler.profile(acc_events=True) as profile:
        torch.autograd.grad(model(x), [x, *model.parameters()], dy)
    names = {event.name for event in profile.events()}
    assert "aten::convolution_backward" in names
    assert "aten::copy_" not in names
    assert set(winopool_torch.counts().values()) == {(3, 0)}


@pytest.mark.parametrize("kind", [nn.Conv2d, nn.ConvTranspose2d])
def test_only_a_frozen_model_keeps_packed_weights(kind):
    layer, x = kind(16, 16, 3, bias=False), torch.randn(2, 16, 12, 12)
    y = layer(x)

    def check(factor):
        assert_close(layer(x), factor * y, rtol=0, atol=1e-4 * factor)

    winopool_torch.enable()
    check(1)
    layer.weight.data.mul_(2)
    check(2)
    winopool_torch.freeze(layer)
    check(2)
    layer.weight.data.mul_(2)  # breaks the promise, which shows that the packed weights are in use
    check(2)
    layer.load_state_dict({"weight": 2 * layer.weight})
    check(8)
    layer.to(memory_format=torch.channels_last)
    check(8)
    winopool_torch.thaw(layer)
    layer.weight.data.mul_(2)
    check(16)
    assert winopool_torch.counts()["convolution"] == (7, 0)


def test_other_calls_fall_back_and_disable_ends_counting():
    model, x = network().double(), torch.randn(2, 3, 16, 16, dtype=torch.float64)
    assert torch.equal(*both(lambda: model(x)))
    winopool_torch.disable()
    model.float()(x.float())
    counts = winopool_torch.counts()
    assert counts["convolution"] == counts["pooling"] == (0, 3)
