"""The faster matrix product, against torch's own."""

import pytest
import torch

from senselens.models import kernels


@pytest.mark.parametrize("shape", [(1, 1), (1, 7), (3, 5)])
@pytest.mark.parametrize("transposed", [False, True])
def test_the_fast_matrix_product_and_its_gradients_equal_torchs(shape, transposed, monkeypatch):
    """Tiny models' matrices are too small to take this way."""
    monkeypatch.setattr(kernels, "uses_onednn", torch.backends.mkldnn.is_available)
    torch.manual_seed(0)
    weight = torch.randn(256, 300).t() if transposed else torch.randn(300, 256)
    assert weight.numel() >= kernels.SMALLEST_WEIGHT
    leaves = [tensor.requires_grad_() for tensor in (torch.randn(*shape, 256), weight, torch.randn(300))]
    for reduce in (torch.sum, lambda output: output.cos().mean(0).sum()):  # a sum's gradient has no strides
        outputs = [linear(*leaves) for linear in (kernels.linear, torch.nn.functional.linear)]
        fast, expected = ([output, *torch.autograd.grad(reduce(output), leaves)] for output in outputs)
        torch.testing.assert_close(fast, expected, atol=1e-3, rtol=1e-4)


def test_onednn_can_be_switched_off_and_is_not_used_if_its_operator_is_gone(monkeypatch):
    monkeypatch.setenv("SENSELENS_ONEDNN", "0")
    assert not kernels.uses_onednn.__wrapped__()
    monkeypatch.setenv("SENSELENS_ONEDNN", "1")
    monkeypatch.setattr(kernels, "onednn", lambda *_: torch.ops.mkldnn.no_such_operator())
    assert not kernels.uses_onednn.__wrapped__()
