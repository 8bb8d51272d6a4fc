"""Keeps torch's attention away from the kernels that are slow or wrong for scoring."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.backends import cuda

from senselens.models.overrides import overridden

MPS_MENDED_IN = "2.13"


def with_explicit_mask(attend: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Return an attention function that gives `attend` a causal mask in place of `is_causal=True`."""

    def masked(
        query: Tensor,
        key: Tensor,
        value: Tensor,
        attn_mask: Tensor | None = None,
        dropout_p: float = 0.0,
        is_causal: bool = False,
        **options: Any,
    ) -> Tensor:
        if is_causal and attn_mask is None:
            # It is a mask of floats, as those versions have faults with boolean masks too.
            attn_mask, is_causal = query.new_full((query.shape[-2], key.shape[-2]), -torch.inf).triu(1), False
        return attend(query, key, value, attn_mask, dropout_p, is_causal, **options)

    return masked


@contextmanager
def suitable_attention(device: torch.device) -> Iterator[None]:
    """Choose torch's attention kernels for the block, and give the user's settings back afterwards.

    cuDNN builds a plan for each new shape, which can take half a second, and nearly every batch of ours has a
    new shape. On Apple's GPU, older versions of torch let tokens see later ones if they get `is_causal=True`
    in half precision.
    """
    with ExitStack() as undo:
        undo.callback(cuda.enable_cudnn_sdp, cuda.cudnn_sdp_enabled())
        undo.callback(cuda.enable_math_sdp, cuda.math_sdp_enabled())
        cuda.enable_cudnn_sdp(False)
        cuda.enable_math_sdp(True)  # the last resort, in case the user allows only cuDNN
        if device.type == "mps" and torch.__version__ < MPS_MENDED_IN:
            masked = with_explicit_mask(torch.nn.functional.scaled_dot_product_attention)
            undo.enter_context(overridden([(torch.nn.functional, "scaled_dot_product_attention", masked)]))
        yield
