"""A tokenizer can be saved with the random splitting of words that it used in training."""

from copy import deepcopy
from typing import Any

from senselens.errors import UserError

PROBE = "Nothing in these international questions should depend on the weather, then or there. " * 8


def is_random(tokenizer: Any) -> bool:
    return tokenizer.tokenize(PROBE, verbose=False) != tokenizer.tokenize(PROBE, verbose=False)


def without_sampling(tokenizer: Any, name: str) -> Any:
    """Return the tokenizer, or a copy without BPE dropout or subword sampling.

    A trainer may still be using it.
    """
    if not hasattr(tokenizer, "tokenize"):  # a CustomTokenizer, which has checked this itself
        return tokenizer
    pieces = getattr(getattr(tokenizer, "backend_tokenizer", None), "model", None)
    for setting in ("dropout", "alpha"):  # of BPE, and of Unigram
        if getattr(pieces, setting, None) is not None:
            tokenizer = deepcopy(tokenizer)
            setattr(tokenizer.backend_tokenizer.model, setting, None)
    if getattr(tokenizer, "sp_model_kwargs", {}).get("enable_sampling") and hasattr(tokenizer, "sp_model"):
        tokenizer = deepcopy(tokenizer)
        tokenizer.sp_model = type(tokenizer.sp_model)(model_proto=tokenizer.sp_model.serialized_model_proto())
    if is_random(tokenizer):
        raise UserError(
            f"The tokenizer of {name} gives other tokens each time for the same text. Save it without its "
            "sampling, or name another in `tokenizer`."
        )
    return tokenizer
