"""Checks that a network is the one that was saved: it has all its weights, and uses all stored ones."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import transformers
from transformers.quantizers.auto import AUTO_QUANTIZATION_CONFIG_MAPPING

from senselens.errors import UserError

CLASSIFIERS = ("Classification", "MultipleChoice", "QuestionAnswering")
# Stored tensors that play no part in predicting the next token of a text.
NOT_NEEDED = re.compile(
    r"\.(attn|attention)\.(masked_)?bias$|\.(inv_freq|position_ids|causal_mask)$"  # masks and positions
    r"|(^|\.)(pooler|seq_relationship|v_head|mtp)\."  # other heads than the language model's
    r"|(^|\.)(vision_\w+|visual|audio_\w+|multi_modal_projector)\."  # readers of images and sound
)


def refuse_other_kinds(source: str, config: transformers.PretrainedConfig) -> None:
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
    """transformers would warn, and then take the quantised numbers for the weights."""
    settings = getattr(config, "quantization_config", None)
    method = settings.get("quant_method", "bitsandbytes") if isinstance(settings, dict) else None
    if method and not any(known.startswith(method) for known in AUTO_QUANTIZATION_CONFIG_MAPPING):
        raise UserError(
            f"{source} is quantised with '{method}', which transformers {transformers.__version__} cannot "
            "read, so its scales would be ignored. Upgrade transformers, or save the model unquantised."
        )


def some_of(names: Iterable[str]) -> str:
    found = sorted(names)
    return ", ".join(found[:3]) + (f" and {len(found) - 3} more" if len(found) > 3 else "")


def check_report(source: str, report: Mapping[str, Any]) -> None:
    """`report` is what transformers or peft say about loading. They fill any gap with random numbers."""
    for name, stored, expected in sorted(report.get("mismatched_keys", ())):
        raise UserError(
            f"{source} stores {name} with the shape {tuple(stored)}, and its config.json asks for "
            f"{tuple(expected)}. Correct the config (after adding tokens, its vocab_size), or save it again."
        )
    if missing := report["missing_keys"]:
        raise UserError(
            f"{source} has no weights for {some_of(missing)}. "
            "Give a whole language model, saved with its language-model head."
        )
    if unused := [name for name in report["unexpected_keys"] if not NOT_NEEDED.search(name)]:
        raise UserError(
            f"{source} stores weights that its architecture has no place for: {some_of(unused)}. Scores "
            "without them would be wrong. Correct its config, or save the model again."
        )
