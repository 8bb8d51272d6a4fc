"""Checks that a network is the one that was saved: it has all its weights, and uses all stored ones."""

import os
import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.quantizers.auto import AUTO_QUANTIZATION_CONFIG_MAPPING

from senselens.errors import UserError
from senselens.models.folders import stored_shapes, whole_weights

CLASSIFIERS = ("Classification", "MultipleChoice", "QuestionAnswering")
# Stored tensors that play no part in predicting the next token of a text.
NOT_NEEDED = re.compile(
    r"\.(attn|attention)\.(masked_)?bias$|\.(inv_freq|position_ids|causal_mask)$"  # masks and positions
    r"|(^|\.)(pooler|seq_relationship|v_head|mtp)\."  # other heads than the language model's
    r"|(^|\.)(vision_\w+|visual|audio_\w+|multi_modal_projector)\."  # readers of images and sound
)
# What torch.compile, FSDP and activation checkpointing put into the names of the modules that they wrap.
WRAPPERS = re.compile(r"\b(_orig_mod|_fsdp_wrapped_module|_checkpoint_wrapped_module)\.")


def has_recent_transformers() -> bool:
    """Return whether transformers is at least 5.6. litgpt allows only older ones.

    With those, Trainer divides accumulated gradients twice, and the prefix tree misjudges Llama 4.
    """
    return tuple(map(int, transformers.__version__.split(".")[:2])) >= (5, 6)


def refuse_other_kinds(source: str, config: transformers.PretrainedConfig) -> None:
    """Refuse an encoder-decoder model, a classifier, and a decoder whose attention looks both ways."""
    if getattr(config, "is_encoder_decoder", False):  # BART would load as a masked model, and score wrongly
        raise UserError(f"{source} is an encoder-decoder model. Give a causal or a masked one.")
    if (saved_as := (config.architectures or [""])[0]).endswith(CLASSIFIERS):
        raise UserError(
            f"{source} is a {saved_as}, whose classifier would be ignored. "
            "Give a language model, or fine-tune one in this workflow."
        )
    text = config.get_text_config()
    both_ways = getattr(text, "use_bidirectional_attention", None) in (True, "all")
    if both_ways or any(vars(part).get("is_causal") is False for part in (config, text)):
        raise not_causal(source)


def not_causal(source: str) -> UserError:
    return UserError(
        f"{source} is not causal: a token sees the tokens after it, as with `is_causal: false`, so its "
        "log-likelihoods would mean nothing. Give a causal or a masked language model."
    )


def refuse_unknown_quantisation(source: str, config: transformers.PretrainedConfig) -> None:
    """Refuse a quantisation method that transformers cannot read.

    transformers would warn, and then take the quantised numbers for the weights.
    """
    settings = getattr(config, "quantization_config", None)
    method = settings.get("quant_method", "bitsandbytes") if isinstance(settings, dict) else None
    if method and not any(known.startswith(method) for known in AUTO_QUANTIZATION_CONFIG_MAPPING):
        raise UserError(
            f"{source} is quantised with '{method}', which transformers {transformers.__version__} cannot "
            "read, so its scales would be ignored. Upgrade transformers, or save the model unquantised."
        )


def stored_names(folder: Path) -> list[str]:
    """Return the names of the tensors in a folder's files of weights."""
    return [
        name
        for path in whole_weights(folder)
        for name in (
            stored_shapes(path) or ()
            if path.suffix == ".safetensors"
            else torch.load(path, map_location="meta", weights_only=True)
        )
    ]


def unwrapping(stored: Collection[str], wanted: Collection[str]) -> dict[str, str] | None:
    """Return a `key_mapping` that takes a trainer's wrappers out of the weights' names, if they have any.

    A wrapper of the whole network, such as DDP's `module.`, shows as a prefix before the names it wraps.
    """
    plain = {name: WRAPPERS.sub("", name) for name in stored}
    needed = [name for name in plain.values() if not NOT_NEEDED.search(name)]
    shared = os.path.commonprefix(needed).split(".")[:-1]  # noqa: RUF071 (these are not paths)
    prefixes = ["".join(f"{part}." for part in shared[:count]) for count in range(len(shared) + 1)]
    # The output layer proves nothing: LLaVA and its like store `language_model.lm_head` with no wrapper.
    in_body = [name for name in needed if "lm_head." not in name]
    prefix = max(
        prefixes, key=lambda candidate: sum(name.removeprefix(candidate) in wanted for name in in_body)
    )
    renamed = {old: new.removeprefix(prefix) for old, new in plain.items()}
    return {f"^{re.escape(old)}$": new for old, new in renamed.items() if old != new} or None


def some_of(names: Iterable[str]) -> str:
    """Return up to three of the names, as in "a, b, c and 4 more"."""
    in_order = sorted(names)
    return ", ".join(in_order[:3]) + (f" and {len(in_order) - 3} more" if len(in_order) > 3 else "")


def check_report(source: str, report: Mapping[str, Any], mend: str = "") -> None:
    """Refuse a network whose saved weights have another shape, are missing, or were not used.

    `report` is what transformers or peft say about loading. They fill any gap with random numbers.

    `mend` replaces the advice, which is for a folder of whole weights.
    """
    for name, stored, expected in sorted(report.get("mismatched_keys", ())):
        raise UserError(
            f"{source} stores {name} with the shape {tuple(stored)}, and its config asks for "
            f"{tuple(expected)}. "
            + (mend or "Correct config.json (after adding tokens, its vocab_size), or save the model again.")
        )
    if missing := report["missing_keys"]:
        raise UserError(
            f"{source} has no weights for {some_of(missing)}. "
            + (mend or "Give a whole language model, saved with its language-model head.")
        )
    if unused := [name for name in report["unexpected_keys"] if not NOT_NEEDED.search(name)]:
        raise UserError(
            f"{source} stores weights that its architecture has no place for: {some_of(unused)}. Scores "
            "without them would be wrong. " + (mend or "Correct its config, or save the model again.")
        )
