"""When a written answer is over, and its text."""

from typing import TYPE_CHECKING, NamedTuple

from senselens.errors import NotANumber
from senselens.items import GenerationSettings

if TYPE_CHECKING:  # a served model needs no torch
    from torch import Tensor

    from senselens.models.custom import CustomModel
    from senselens.models.model import Model

    AnyModel = Model | CustomModel


class Written(NamedTuple):
    """The answer that a model generated, and whether the limit on tokens ended it."""

    text: str
    hit_limit: bool


def answer_in(text: str, writing: GenerationSettings) -> tuple[str, bool]:
    """Return the answer in a written text, and whether a stop string has ended it.

    A stop string does not count inside the chat template's lead-in. For example, a model that has learnt
    to write a line break after "<|assistant|>" has not finished at that line break. The lead-in is no part
    of the answer, but white space at its end stays, as it does after a plain prompt.
    """
    lead_in = writing.lead_in
    start = min(len(lead_in), len(text)) if text.startswith(lead_in[: len(text)]) else 0
    if writing.skips_blank_start:
        start = len(text) - len(text[start:].lstrip())
    ends = [text.index(stop, start) for stop in writing.stops if stop in text[start:]]
    return text[: min(ends, default=None)].removeprefix(lead_in.rstrip()), bool(ends)


def likeliest(model: "AnyModel", logits: "Tensor") -> list[int]:
    """Return the greedy token for each row of logits. Of equal logits, that is the first."""
    top, places = logits.max(-1)
    tokens = places.where(top.isfinite(), -1).tolist()  # so that the device is read once
    if -1 in tokens:
        raise NotANumber(
            f"{model.name} gave a score that is not a number while it wrote. "
            "Check its weights. If it computes in half precision, use float32."
        )
    return tokens


def finished(model: "AnyModel", tokens: list[int], writing: GenerationSettings) -> Written | None:
    """Return the answer, or None if the model must write on."""
    has_ended = tokens[-1] in (*model.end_tokens, *writing.turn_ends)
    text = model.tokenizer.decode(tokens[:-1] if has_ended else tokens, skip_special_tokens=True)
    answer, has_stop = answer_in(text, writing)
    with_special_tokens = model.tokenizer.decode(tokens)  # a stop string may be a special token
    has_special_stop = any(stop in with_special_tokens and stop not in text for stop in writing.stops)
    is_over = has_ended or has_stop or has_special_stop
    return Written(answer, not is_over) if is_over or len(tokens) >= writing.limit else None
