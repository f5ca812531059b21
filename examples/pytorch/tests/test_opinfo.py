"""PyTorch's own samples for each operator, against its f64 results and gradients."""

import pytest
import torch
import winopool_torch
from torch.testing._internal.common_methods_invocations import op_db

FAMILIES = ("conv", "conv_transpose", "max_pool", "avg_pool", "adaptive_max_pool", "adaptive_avg_pool")
NAMES = [f"{family}{rank}d" for family in FAMILIES for rank in (1, 2, 3)]
OPERATORS = {op.name.removeprefix("nn.functional."): op for op in op_db if not op.variant_test_name}
# Relative L2 error: the library's bound for f32, and for the others one rounding.
TOLERANCES = {torch.float32: 1e-5, torch.float16: 2**-11, torch.bfloat16: 2**-8}


def run(op, sample, convert):
    """The output, any indices, and the gradient of each tensor argument."""
    arguments = [
        convert(a.detach()).requires_grad_() if torch.is_tensor(a) else a
        for a in (sample.input, *sample.args)
    ]
    result = op(*arguments, **sample.kwargs)
    y, *indices = result if isinstance(result, tuple) else (result,)
    dy = torch.randint(-8, 9, y.shape, generator=torch.Generator().manual_seed(0)).to(y.dtype)
    return [y, *indices, *torch.autograd.grad(y, list(filter(torch.is_tensor, arguments)), dy)]


def expected_route(name, sample, output):
    rank = int(name[-2])
    if name.startswith("adaptive_avg") and output.shape[-rank:].numel() == 1:
        return None  # PyTorch makes it a mean before any pooling operator sees it
    divisor = sample.kwargs.get("divisor_override", sample.args[5] if len(sample.args) > 5 else None)
    if sample.input.numel() == 0 or ("avg" in name and divisor is not None):
        return "pytorch"
    dilation = torch.tensor(sample.kwargs.get("dilation", 1))
    if "max" in name and (dilation > torch.tensor(sample.input.shape[-rank:])).any():
        return "pytorch"
    return "winopool"


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("dtype", TOLERANCES, ids=str)
@pytest.mark.parametrize("name", NAMES)
def test_samples(name, dtype, channels_last):
    def layout(tensor):
        is_batched = tensor.dim() == int(name[-2]) + 2
        return tensor.movedim(1, -1).contiguous().movedim(-1, 1) if channels_last and is_batched else tensor

    op, kind, served = OPERATORS[name], "convolution" if "conv" in name else "pooling", 0
    stock_dtype = dtype if op.supports_dtype(dtype, "cpu") else torch.float32
    for sample in op.sample_inputs("cpu", dtype):
        winopool_torch.disable()
        expected = run(op, sample, torch.Tensor.double)
        stock = run(op, sample, lambda tensor: layout(tensor.to(stock_dtype)))[0]
        route = expected_route(name, sample, stock)
        if route != "winopool" and dtype != torch.float32:
            continue  # PyTorch's own 16-bit kernels are less exact, or missing
        winopool_torch.enable()
        actual = run(op, sample, layout)
        counts = winopool_torch.counts(reset=True)
        if route == "winopool":
            served += 1
            assert counts[kind] == counts[f"{kind}_backward"] == (1, 0), sample
        else:
            assert counts[kind] == (0, route == "pytorch"), sample
        assert actual[0].dtype == dtype
        assert actual[0].is_contiguous() or not stock.is_contiguous(), sample
        if name[-2] != "1":
            assert actual[0].squeeze().stride() == stock.squeeze().stride(), sample
        for ours, theirs in zip(actual, expected, strict=True):
            assert ours.shape == theirs.shape, sample
            if ours.is_floating_point():
                assert (ours - theirs).norm() <= TOLERANCES[dtype] * theirs.norm(), sample
            else:
                assert torch.equal(ours, theirs), sample
    assert served > 0


@pytest.mark.parametrize("name", [name for name in NAMES if OPERATORS[name].error_inputs_func])
def test_bad_arguments_raise_pytorchs_errors(name):
    winopool_torch.enable()
    for error in OPERATORS[name].error_inputs("cpu"):
        sample = error.sample_input
        with pytest.raises(error.error_type, match=error.error_regex or None):
            OPERATORS[name](sample.input, *sample.args, **sample.kwargs)
