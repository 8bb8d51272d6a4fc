"""Recording what a network's parts compute, and putting that in the place of what they compute later.

A network may take its input in several passes. Each part's values are listed in the order of those passes,
so the later input must be cut up in the same way.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from senselens.errors import NotApplicable
from senselens.models.heads import layers_of, output_projections
from senselens.models.overrides import overridden

# An MLP's last projection, since some MLPs add the residual themselves. A mixture of experts is taken whole.
MLP_OUTPUTS = (
    re.compile(r"(mlp|ffn)\.(c_proj|down_proj|dense_4h_to_h|fc_out|fc2)|fc2|output\.dense"),
    re.compile(r"mlp|block_sparse_moe|feed_forward"),
)
Site = tuple[int, bool]  # a layer, and whether its MLP is meant and not its heads
Recording = dict[Site, list[Tensor]]


def mlp_of(layer: nn.Module) -> nn.Module:
    """Return the module that gives a layer's MLP output."""
    for pattern in MLP_OUTPUTS:
        for name, module in layer.named_modules():
            if pattern.fullmatch(name):
                return module
    raise NotApplicable(f"senselens cannot find the MLP in a {type(layer).__name__}")


@contextmanager
def intercepted(network: PreTrainedModel, change: Callable[[Site, Tensor], Tensor]) -> Iterator[None]:
    """Pass the output of every head and MLP through `change`, inside the block.

    `change` gets what each layer's heads pass to their output projection, and what its MLP gives.
    """

    def on_heads(layer: int, _: nn.Module, inputs: tuple[Tensor, ...]) -> Tensor:
        return change((layer, False), inputs[0])

    def on_mlp(layer: int, _: nn.Module, __: Any, output: Any) -> Any:
        if isinstance(output, tuple):
            return (change((layer, True), output[0]), *output[1:])
        return change((layer, True), output)

    with ExitStack() as hooks:
        projections = output_projections(network)
        for at, (projection, layer) in enumerate(zip(projections, layers_of(network), strict=True)):
            hooks.enter_context(projection.register_forward_pre_hook(partial(on_heads, at)))
            hooks.enter_context(mlp_of(layer).register_forward_hook(partial(on_mlp, at)))
        yield


@contextmanager
def recorded(network: PreTrainedModel) -> Iterator[Recording]:
    """Yield a recording, which gets the output of every head and MLP that runs in the block."""
    recording: Recording = {}

    def keep(site: Site, values: Tensor) -> Tensor:
        recording.setdefault(site, []).append(values.detach().clone())
        return values

    with intercepted(network, keep):
        yield recording


def patched(network: PreTrainedModel, recording: Recording, shares: Tensor) -> AbstractContextManager[None]:
    """Return a block in which the outputs of heads and MLPs are mixed with those of a recording.

    `shares` is [layer, head and then the MLP]: 1 takes a part's output from the recording, 0 leaves it.

    At 0, the gradient with respect to a share is the estimate that attribution patching makes.
    """
    passes = {site: iter(values) for site, values in recording.items()}

    def mix(site: Site, values: Tensor) -> Tensor:
        layer, is_mlp = site
        site_shares = (shares[layer, -1:] if is_mlp else shares[layer, :-1]).to(values)
        parts = (outputs.unflatten(-1, (len(site_shares), -1)) for outputs in (values, next(passes[site])))
        return torch.lerp(*parts, site_shares[:, None]).flatten(-2)  # type: ignore[call-overload]

    return intercepted(network, mix)


@contextmanager
def layer_outputs(network: PreTrainedModel) -> Iterator[list[list[Any]]]:
    """Yield [layer, pass]: lists that get whatever each layer returns inside the block."""
    if not (layers := layers_of(network)):
        raise NotApplicable(f"senselens cannot find the layers of this {network.config.model_type} model")

    def add_output(passes: list[Any], _: nn.Module, __: Any, output: Any) -> None:
        passes.append(output)

    outputs: list[list[Any]] = [[] for _ in layers]
    with ExitStack() as hooks:
        for layer, passes in zip(layers, outputs, strict=True):
            hooks.enter_context(layer.register_forward_hook(partial(add_output, passes)))
        yield outputs


def ending_with(network: PreTrainedModel, outputs: Sequence[Any]) -> AbstractContextManager[None]:
    """Return a block in which the layers are skipped, and what follows them gets one layer's `outputs`."""

    def replay(passes: Iterable[Any]) -> Callable[..., Any]:
        remaining = iter(passes)
        return lambda *_, **__: next(remaining)

    return overridden((layer, "forward", replay(outputs)) for layer in layers_of(network))
