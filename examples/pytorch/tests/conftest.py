import pytest
import torch
import winopool_torch


@pytest.fixture(autouse=True)
def stock_pytorch():
    torch.set_num_threads(2)
    torch.manual_seed(0)
    winopool_torch.counts(reset=True)
    yield
    winopool_torch.disable()
