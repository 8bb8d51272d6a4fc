"""A network that its owner keeps using, such as one in the middle of training."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from typing import Any

import torch

from senselens.errors import UserError, cause_of, warn
from senselens.models import adapters, weights
from senselens.models.model import Model
from senselens.models.overrides import Override, overridden, with_attention
from senselens.models.resolved import ResolvedModel
from senselens.models.spec import ModelSpec
from senselens.models.undisturbed import has_sharded_weights, undisturbed

LIBRARY_MODULES = ("transformers.models.", "transformers_modules.")  # the second has code from the hub
WRAPPERS = ("DistributedDataParallel", "DataParallel", "FullyShardedDataParallel")


class LiveModel(Model):
    """A model of transformers that is scored where it is, and is left as it was."""

    other_attention: str | None = None  # which stands in for the network's own, if that cannot be used
    may_download_kernels = True  # Its owner has loaded it, and has chosen its kernels.

    def with_other_attention(self) -> Iterator[Override]:
        """Yield the changes that put `other_attention` in place of the network's own."""
        if not self.other_attention:
            return
        for module in self.network.modules():
            # GPT-Neo, GPT-J and Falcon build flash attention into a subclass of their plain attention layer.
            if type(module).__name__.endswith("FlashAttention2"):
                plain: Any = type(module).__base__
                yield module, "forward", partial(plain.forward, module)
        yield from with_attention(self.network, self.other_attention)

    def choose_attention(self) -> None:
        """Choose another attention function for scoring, if the network's own does not run.

        Scoring switches autocast off, and flash attention refuses the float32 that it then gets.

        An attention function that runs is kept, because its owner may have made it compute something else.
        """
        configured = self.config._attn_implementation
        if configured in ("eager", "sdpa"):
            return
        try:
            with self.running(), torch.no_grad():
                self.network(input_ids=torch.arange(4, device=self.device)[None], use_cache=False)
        except Exception as error:  # each kernel has its own way to refuse
            self.other_attention = "sdpa" if self.network._supports_sdpa else "eager"
            warn(
                f"The network is scored with {self.other_attention} attention, because {configured} does "
                f"not run in {self.precision} ({cause_of(error)}). Training is not changed."
            )

    @contextmanager
    def running(self) -> Iterator[None]:
        with (
            undisturbed(self.modules, self.device),
            overridden(self.with_other_attention()),
            super().running(),
        ):
            yield


def is_library_class(kind: type) -> bool:
    return kind.__module__.startswith(LIBRARY_MODULES)


def unwrapped(network: Any) -> Any:
    """Return the model inside the wrappers of torch.compile, DDP, FSDP and peft."""
    if hasattr(network, "_orig_mod"):
        return unwrapped(network._orig_mod)
    if any(kind.__name__ in WRAPPERS for kind in type(network).__mro__):
        return unwrapped(network.module)
    if hasattr(network, "get_base_model"):  # whose layers hold the adapter
        adapters.refuse_other_kinds("The network", network.active_peft_config)
        return unwrapped(network.get_base_model())
    return network


def live_model(network: Any, tokenizer: Any, spec: ModelSpec, window: int | None = None) -> LiveModel:
    """Return a model of transformers that stays where it is. `window` may be shorter than its own."""
    inner = unwrapped(network)
    if inner.get_output_embeddings() is None:
        raise UserError(
            f"A {type(inner).__name__} cannot be scored. Give the model with its language-model head, such "
            "as AutoModelForCausalLM makes."
        )
    weights.refuse_other_kinds(spec.source, inner.config)
    dtypes = [weight.dtype for weight in inner.parameters() if weight.is_floating_point()]
    dtype = min(dtypes, key=lambda dtype: dtype.itemsize)
    model = LiveModel(ResolvedModel(**asdict(spec)), inner, tokenizer, str(dtype).removeprefix("torch."))
    if window and window > model.window:
        raise UserError(
            f"The network reads only {model.window} tokens at once. Lower `window`, or remove it."
        )
    model.window = window or model.window
    if not has_sharded_weights(list(network.modules())):
        model.choose_attention()
    return model
