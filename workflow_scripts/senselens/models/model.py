"""A network and its tokenizer in memory."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
import transformers
from torch import nn
from transformers.models.auto import modeling_auto

from senselens.models.attention_kernels import suitable_attention
from senselens.models.blend import Blend
from senselens.models.devices import device_names
from senselens.models.heads import gated, gates_without
from senselens.models.kernels import fast_kernels, without_hub_kernels
from senselens.models.overrides import Override, overridden, with_attention
from senselens.models.resolved import ResolvedModel
from senselens.models.sampling import without_sampling

DEFAULT_WINDOW = 2048  # for a config that states none, as in lm-eval
WINDOW_KEYS = (
    "max_position_embeddings",
    "max_seq_len",
    "n_positions",
    "max_sequence_length",
    "seq_length",
    "n_ctx",
    "max_target_positions",
)
UNUSED_TEMPLATE = "It has a chat template, which is not used. Set `chat: true` (--chat) to use it."


def is_masked(config: transformers.PretrainedConfig) -> bool:
    """Return whether a config is that of a masked language model, such as BERT."""
    known = config.model_type in modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES
    return known and not (getattr(config, "is_decoder", False) or getattr(config, "causal", False))


@dataclass(eq=False)
class Model:
    """A network of transformers with its tokenizer, and any layer that fine-tuning added."""

    resolved: ResolvedModel
    network: transformers.PreTrainedModel
    tokenizer: transformers.PreTrainedTokenizerBase
    precision: str = "float32"
    head: nn.Linear | None = None  # of a model fine-tuned to give each choice one logit
    blend: Blend | None = None  # of one whose logit also holds the choice's log-probability

    def __post_init__(self) -> None:
        self.tokenizer = without_sampling(self.tokenizer, self.name)

    @property
    def name(self) -> str:
        return self.resolved.name

    @property
    def config(self) -> transformers.PretrainedConfig:
        """The language model's config. In a multimodal network, that is a part of the whole config."""
        return self.network.config.get_text_config()

    @property
    def output_layer(self) -> Any:
        """The layer that gives the logits. In some multimodal networks only the language model names it."""
        parts = (
            module for module in self.network.modules() if isinstance(module, transformers.PreTrainedModel)
        )
        return next((layer for part in parts if (layer := part.get_output_embeddings()) is not None), None)

    @cached_property
    def body(self) -> transformers.PreTrainedModel:
        """The part of the network that turns tokens into hidden states, without the output layer.

        That is usually transformers' `base_model`, but in Llama 4, for example, that is the whole network.
        """
        network = self.network
        embeddings, output = network.get_input_embeddings(), self.output_layer
        for part in (network.base_model, *network.modules()):
            if isinstance(part, transformers.PreTrainedModel):
                modules = set(part.modules())
                if embeddings in modules and output not in modules:
                    return part
        return network.base_model

    @property
    def modules(self) -> list[nn.Module]:
        return list(self.network.modules())

    @property
    def vocabulary(self) -> int:
        return len(self.network.get_input_embeddings().weight)

    @property
    def end_tokens(self) -> list[int]:
        """The tokens that end an answer. A chat model may end its turn with another than the tokenizer's."""
        stated = getattr(getattr(self.network, "generation_config", None), "eos_token_id", None)
        tokens = [self.tokenizer.eos_token_id, *(stated if isinstance(stated, list) else [stated])]
        return [token for token in tokens if token is not None]

    @property
    def reads_line_break_as_eos(self) -> bool:
        """The fairseq models saw an end token for each line break. KoboldAI's client gives them one too."""
        return getattr(self.config, "newlinemode", None) == "s" or "fairseq-dense" in self.resolved.source

    @property
    def masked(self) -> bool:
        return is_masked(self.network.config)

    @property
    def device(self) -> torch.device:
        return self.network.device

    @property
    def width(self) -> int:
        """The size of the last hidden state. In some OPT models it is smaller than that of the layers."""
        stated = (getattr(self.config, key, None) for key in ("word_embed_proj_dim", "hidden_size"))
        return next(filter(None, stated), None) or self.output_layer.weight.shape[1]

    @property
    def may_download_kernels(self) -> bool:
        return self.resolved.trust_remote_code

    def overrides(self) -> Iterator[Override]:
        """Yield the changes that apply to the network while it runs."""
        if not self.may_download_kernels:
            yield without_hub_kernels(self.resolved.source)
        yield from fast_kernels(self.network)
        if getattr(self.config, "attn_logit_softcapping", None):  # sdpa would drop the cap without a word
            yield from with_attention(self.network, "eager")

    @contextmanager
    def running(self) -> Iterator[None]:
        """Prepare the network for the calls in the block: fast kernels on, and its `heads_off` off."""
        with overridden(self.overrides()), suitable_attention(self.device), ExitStack() as hooks:
            if self.resolved.heads_off:
                hooks.enter_context(gated(self.network, gates_without(self.network, self.resolved.heads_off)))
            yield

    @cached_property
    def window(self) -> int:
        """The most tokens that the network takes at once."""
        stated = (getattr(self.config, key, None) for key in WINDOW_KEYS)
        # RoBERTa's positions start after its padding index.
        embeddings = getattr(self.network.base_model, "embeddings", None)
        is_like_roberta = self.masked or hasattr(embeddings, "position_embeddings")
        reserved = getattr(embeddings, "padding_idx", None) if is_like_roberta else None
        longest = next(filter(None, stated), DEFAULT_WINDOW)
        return longest - (reserved + 1 if reserved is not None else 0)

    @cached_property
    def short_length(self) -> int:
        """The longest row that leaves its batch as it is. With LongRoPE, a longer one moves all positions."""
        rope = getattr(self.config, "rope_parameters", None) or {}
        kinds = [rope, *(part for part in rope.values() if isinstance(part, dict))]  # it may vary by layer
        lengths = [
            kind["original_max_position_embeddings"] for kind in kinds if kind.get("rope_type") == "longrope"
        ]
        return min(lengths, default=self.window)

    @property
    def unused_template(self) -> str:
        return UNUSED_TEMPLATE if self.tokenizer.chat_template and not self.resolved.chat else ""

    @property
    def provenance(self) -> dict[str, Any]:
        sizes = {name: weight.numel() for name, weight in self.network.named_parameters()}
        if self.precision == "bfloat16" and self.device.type == "cpu":  # where a tied head has been copied
            tied = getattr(self.network, "all_tied_weights_keys", {})
            sizes = {name: size for name, size in sizes.items() if name not in tied}
        model, base = self.resolved, self.resolved.adapted
        keys = ("name", "source", "revision", "heads_off", "chat", "system")
        return {
            **{key: getattr(model, key) for key in keys},
            "chat_options": model.chat_options,
            "base": f"{base.source}@{base.revision}" if base else None,
            "tokenizer": model.tokenizer or model.tokenizer_folder,
            "note": f"{model.note} {self.unused_template}".strip(),
            "architecture": self.network.config.model_type,
            "parameters": sum(sizes.values()),
            "device": device_names(self.network),
            "threads": torch.get_num_threads(),
            "dtype": self.precision,
        }
