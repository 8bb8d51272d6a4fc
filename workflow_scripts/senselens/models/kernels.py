"""Faster kernels for the same arithmetic, put inside transformers' own modules.

PyTorch sends float32 matrix products to MKL, which leaves AVX-512 unused on AMD processors. oneDNN, which
PyTorch also ships, uses it there too. On Intel's processors, and on those without AVX-512, MKL is the faster.
"""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers.activations import NewGELUActivation
from transformers.pytorch_utils import Conv1D

CPU_INFO = Path("/proc/cpuinfo")
IS_AMD = CPU_INFO.exists() and "AuthenticAMD" in CPU_INFO.read_text()
ONEDNN = IS_AMD and torch.backends.cpu.get_cpu_capability() == "AVX512"
SMALLEST_WEIGHT = 1 << 16  # below this many entries, a call to oneDNN costs more than it saves


def onednn(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")


class OneDnnLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(inputs, weight)
        return onednn(inputs, weight, bias)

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
    """`inputs @ weight.T + bias`, computed in the weight's precision and returned in the inputs'."""
    if weight.dtype == torch.bfloat16:
        return nn.functional.linear(inputs.to(weight.dtype), weight, bias).to(inputs.dtype)
    suits = weight.is_cpu and weight.dtype == torch.float32 and weight.numel() >= SMALLEST_WEIGHT
    if ONEDNN and suits and not torch.is_autocast_enabled("cpu"):
        return OneDnnLinear.apply(inputs, weight, bias)
    return nn.functional.linear(inputs, weight, bias)


class FastLinear(nn.Linear):
    def forward(self, inputs: Tensor) -> Tensor:
        return linear(inputs, self.weight, self.bias)


class FastConv1D(Conv1D):
    """GPT-2's linear layer, whose weight is stored transposed."""

    def forward(self, inputs: Tensor) -> Tensor:
        return linear(inputs, self.weight.t(), self.bias)


def speed_up(network: nn.Module) -> None:
    """Change no weight, and no result beyond rounding."""
    faster = {nn.Linear: FastLinear, Conv1D: FastConv1D}
    for module in list(network.modules()):
        kind = nn.Linear if type(module).__name__ == "FalconLinear" else type(module)  # the same product
        module.__class__ = faster.get(kind, kind)
        for name, child in list(module.named_children()):
            if isinstance(child, NewGELUActivation):
                setattr(module, name, nn.GELU(approximate="tanh"))


def round_linear_layers(network: nn.Module) -> None:
    """Run the linear layers in bfloat16. Embeddings, norms, attention and the residual stay in float32."""
    for module in network.modules():
        if isinstance(module, FastLinear | FastConv1D):
            for name, parameter in list(module.named_parameters(recurse=False)):
                setattr(module, name, nn.Parameter(parameter.detach().bfloat16()))  # unties a tied head
