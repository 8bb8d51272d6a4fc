"""Makes the scorer for a network that the user holds in memory."""

import sys
from copy import deepcopy
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import transformers
from torch import Tensor, nn

from senselens.engines.custom import CustomEngine
from senselens.errors import UserError, whole_number
from senselens.models import live
from senselens.models.custom import (
    SHORTEST_ROW,
    CustomModel,
    Function,
    find_used_modules,
    load_line,
    stated_window,
)
from senselens.models.custom_tokenizer import CustomTokenizer
from senselens.models.fetch import find_tokenizer
from senselens.models.resolved import ResolvedModel
from senselens.models.sampling import without_sampling
from senselens.models.spec import ModelSpec
from senselens.models.undisturbed import has_sharded_weights
from senselens.models.weights import has_recent_transformers
from senselens.scoring.encode import Encoder
from senselens.scoring.scorer import Scorer, local_scorer


def usable_tokenizer(tokenizer: Any, spec: ModelSpec, bos: int | None) -> Any:
    """Return a tokenizer of transformers as it is, and any other as a `CustomTokenizer`."""
    if spec.tokenizer:
        tokenizer = transformers.AutoTokenizer.from_pretrained(find_tokenizer(spec.tokenizer))
    if tokenizer is None:
        raise UserError("A network in memory needs its tokenizer: load_model(network, tokenizer=tokenizer).")
    if isinstance(tokenizer, transformers.ProcessorMixin):  # of a multimodal model
        tokenizer = tokenizer.tokenizer
    if not isinstance(tokenizer, transformers.PreTrainedTokenizerBase):
        return CustomTokenizer(tokenizer, bos)
    if bos is not None and bos != tokenizer.bos_token_id:
        tokenizer = deepcopy(tokenizer)
        tokenizer.bos_token = tokenizer.convert_ids_to_tokens(bos)
    return without_sampling(tokenizer, spec.name)


def custom_scorer(model: CustomModel) -> Scorer:
    return Scorer(model.name, CustomEngine(model), Encoder(model))


def as_custom_model(function: Function, tokenizer: Any, spec: ModelSpec, window: int | None) -> CustomModel:
    """Return a function from token ids to logits as a model, with the modules that it uses."""
    if spec.heads_off:
        raise UserError("`heads_off` needs a model of transformers that is not sharded. Remove it.")
    used = find_used_modules(function)
    if not (window := window or stated_window(used)):
        raise UserError(
            "The model does not state how many tokens it reads at once. Give the length that it was trained "
            f"on:\n    {load_line('net', window='1024')}"
        )
    return CustomModel(ResolvedModel(**asdict(spec)), function, tokenizer, window, used)


def forward_pass(network: nn.Module, ids: Tensor) -> Any:
    return network(input_ids=ids, use_cache=False)


def transformers_scorer(network: nn.Module, tokenizer: Any, spec: ModelSpec, window: int | None) -> Scorer:
    """Return the scorer for a model of transformers. It takes the prefix tree wherever it can."""
    model = live.live_model(network, tokenizer, spec, window)
    # The tree reads single layers' weights, and only a whole forward pass gathers sharded ones.
    is_whole = not has_sharded_weights(list(network.modules()))
    if is_whole and has_recent_transformers() and not isinstance(tokenizer, CustomTokenizer):
        if model.unused_template:
            print(f"{model.name}: {model.unused_template}", file=sys.stderr)
        return local_scorer(model)
    custom = as_custom_model(partial(forward_pass, network), tokenizer, spec, model.window)
    return custom_scorer(
        replace(custom, more_end_tokens=(*model.end_tokens,), short_length=model.short_length)
    )


def scorer_in_memory(
    network: Any, tokenizer: Any, spec: ModelSpec, window: int | None = None, bos: int | None = None
) -> Scorer:
    """Return the scorer for a model of transformers, or for any module or function from ids to logits."""
    if not callable(network) or isinstance(network, type):
        raise UserError(
            f"A {type(network).__name__} cannot be scored. Give a name, a folder, a torch module, or a "
            "function from token ids to logits."
        )
    window = None if window is None else whole_number("window", window, SHORTEST_ROW)
    bos = None if bos is None else whole_number("bos", bos)
    tokenizer, inner = usable_tokenizer(tokenizer, spec, bos), live.unwrapped(network)
    if any(map(live.is_library_class, type(inner).__mro__)):
        try:
            return transformers_scorer(network, tokenizer, spec, window)
        except UserError:
            if live.is_library_class(type(inner)):  # A user's subclass may be called in another way.
                raise
    model = as_custom_model(network, tokenizer, spec, window)
    if bos is not None and bos >= model.vocabulary:
        raise UserError(f"`bos` is {bos}, but the model has only {model.vocabulary} tokens. Correct it.")
    return custom_scorer(model)


def checked_again(scorer: Scorer) -> Scorer:
    """Return a new scorer for the same model, whose owner may have trained or moved it since."""
    model = scorer.engine.model
    if isinstance(model, CustomModel):
        engine: Any = CustomEngine(replace(model, used=find_used_modules(model.function)))
    elif has_sharded_weights(model.modules):
        raise UserError("The network was sharded after `load_model`. Call `load_model` on the sharded one.")
    else:
        engine = type(scorer.engine)(model)
    return Scorer(scorer.name, engine, scorer.encoder)
