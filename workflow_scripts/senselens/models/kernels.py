"""Faster kernels for the same arithmetic, which stand in for transformers' own while a model runs.

PyTorch sends float32 matrix products to MKL, which does not use AVX-512 on AMD processors. oneDNN, which
PyTorch also ships, does. Without AVX-512, MKL is the faster one. docs/speed.md has the figures.
"""

import os
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers.activations import NewGELUActivation
from transformers.integrations import hub_kernels
from transformers.pytorch_utils import Conv1D
from transformers.utils import import_utils

from senselens.errors import UserError
from senselens.models.overrides import Override

CPU_INFO = Path("/proc/cpuinfo")
IS_AMD = CPU_INFO.exists() and "AuthenticAMD" in CPU_INFO.read_text()
NO_HUB_KERNELS = {"use_kernels": False}  # or transformers may download code, and run it in place of a layer
# Or importing GPT-Neo's code downloads flash attention from the hub, only to see whether it would run.
NO_KERNEL_SEARCH: Override = (import_utils, "is_flash_attn_kernel_fallback_available", lambda **_: False)
SMALLEST_WEIGHT = 1 << 16  # below this many entries, a call to oneDNN costs more than it saves
FEW_ROWS = 32  # as in decoding. oneDNN copies its second argument, so then that is not the weight.


class KernelRefused(UserError, FileNotFoundError):
    """The refusal to download a kernel.

    transformers takes a FileNotFoundError for a missing kernel, and then uses its own code if it can.
    """


def without_hub_kernels(source: str) -> Override:
    """Return the change that stops every download of a kernel. Some layers ignore `use_kernels`."""

    def refuse(kernel: str, *_: Any, **__: Any) -> None:
        raise KernelRefused(
            f"{source} asks for the code of {kernel} from the hub. To run it, set `trust_remote_code: true`."
        )

    return hub_kernels, "get_kernel_hub", refuse


def onednn(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return `inputs @ weight.T + bias`, computed by oneDNN."""
    return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")


@cache
def uses_onednn() -> bool:
    """Return whether oneDNN is the faster library on this processor, and works.

    The operator is private to PyTorch, so it is tried first. SENSELENS_ONEDNN=0 or 1 overrides this.
    """
    is_faster = IS_AMD and torch.backends.cpu.get_cpu_capability() == "AVX512"
    if os.environ.get("SENSELENS_ONEDNN", "1" if is_faster else "0") != "1":
        return False
    inputs, weight = torch.arange(6.0).view(2, 3), torch.arange(12.0).view(4, 3)
    try:
        return torch.equal(onednn(inputs, weight, weight[:, 0].clone()), inputs @ weight.t() + weight[:, 0])
    except (AttributeError, RuntimeError, TypeError):
        return False


class OneDnnLinear(torch.autograd.Function):
    """A linear layer whose forward and backward passes both use oneDNN."""

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(inputs, weight)
        return onednn(inputs, weight.contiguous(), bias)  # it is slow on GPT-2's transposed weights

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        inputs, weight = ctx.saved_tensors
        rows = gradients[0].reshape(-1, weight.shape[0])
        of_inputs, of_weight, of_bias = ctx.needs_input_grad
        return (
            onednn(rows, weight.t()).view(inputs.shape) if of_inputs else None,
            onednn(rows.t(), inputs.reshape(-1, weight.shape[1]).t()) if of_weight else None,
            rows.sum(0) if of_bias else None,
        )


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return `inputs @ weight.T + bias` in the inputs' precision, computed in the weight's."""
    if weight.dtype == torch.bfloat16:
        return nn.functional.linear(inputs.to(weight.dtype), weight, bias).to(inputs.dtype)
    suits_onednn = weight.is_cpu and weight.dtype == torch.float32 and weight.numel() >= SMALLEST_WEIGHT
    if suits_onednn and uses_onednn() and not torch.is_autocast_enabled("cpu"):
        if torch.is_grad_enabled():
            return OneDnnLinear.apply(inputs, weight, bias)
        rows = inputs.flatten(0, -2) if inputs.dim() > 1 else inputs[None]
        if not 0 < len(rows) <= FEW_ROWS or not weight.is_contiguous():
            return onednn(inputs, weight, bias)
        product = onednn(weight, rows).t().contiguous().view(*inputs.shape[:-1], len(weight))
        return product if bias is None else product + bias
    return nn.functional.linear(inputs, weight, bias)


def is_linear(module: nn.Module) -> bool:
    """Return whether a module is a plain linear layer.

    Subclasses may compute something else, as quantised layers do. Falcon's computes the same product.
    """
    return type(module) in (nn.Linear, Conv1D) or type(module).__name__ == "FalconLinear"


def linear_forward(module: Any, inputs: Tensor) -> Tensor:
    is_transposed = isinstance(module, Conv1D)  # GPT-2's linear layer
    return linear(inputs, module.weight.t() if is_transposed else module.weight, module.bias)


def fast_kernels(network: nn.Module) -> Iterator[Override]:
    """Yield the faster forward functions. They change no weight, and no result beyond rounding."""
    for module in network.modules():
        if "forward" in vars(module):  # replaced already: by an outer block, or by accelerate
            continue
        if is_linear(module):
            yield module, "forward", partial(linear_forward, module)
        elif isinstance(module, NewGELUActivation):
            yield module, "forward", partial(nn.functional.gelu, approximate="tanh")


def round_linear_layers(network: nn.Module) -> None:
    """Store the linear layers in bfloat16. Embeddings, norms, attention and the residual stay in float32."""
    for module in filter(is_linear, network.modules()):
        for name, parameter in list(module.named_parameters(recurse=False)):
            setattr(module, name, nn.Parameter(parameter.detach().bfloat16()))  # unties a tied head
