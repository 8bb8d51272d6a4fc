"""Tries whether a network that cannot take a prefix tree gives its own scores from a copy of its cache.

The texts are longer than a convolution, and than the chunks in which recurrent layers work.
"""

from typing import NamedTuple

import torch

from senselens.engines import copied_cache, padded
from senselens.engines.caches import CacheSize, forward_with_cache
from senselens.engines.engine import Request
from senselens.engines.lockstep import Lockstep
from senselens.engines.probes import agree, attempt, plain_positions, plain_scores, random_tokens
from senselens.models.model import Model

SHORTEST, LONG = 16, 70  # the tokens that the probes need, and those that their texts share if they may
CHUNK_SIZES = ("chunk_size", "mamba_chunk_size")
PLENTY = 1 << 40  # of tokens in a pass, or of bytes
# Past these lengths, a network may treat a text otherwise with a cache than without. Moshi does.
SPANS = ("sliding_window", "sliding_window_size", "attention_window_size", "attention_chunk_size")


class CacheUse(NamedTuple):
    """What the probes have shown that a network's own cache can be trusted with."""

    size: CacheSize
    longest: int  # the most tokens of a text for which the cache is trusted
    shares_text: bool  # whether the network can go on from it with several tokens, and not only with one


def longest_text(model: Model) -> int:
    """Return the length up to which a cache is exact, as far as the config tells."""
    spans = [getattr(model.config, name, None) for name in SPANS]
    return min([plain_positions(model), *(span for span in spans if isinstance(span, int) and span > 0)])


def cache_size(model: Model) -> CacheSize:
    """Return the bytes of one row of the cache, measured on texts of 8 and 9 tokens."""
    tokens = torch.tensor([random_tokens(model, 9)], device=model.device)
    short, long = (
        sum(tensor.nbytes for tensor in forward_with_cache(model, part, None)[1].tensors())
        for part in (tokens[:, :8], tokens)
    )
    return CacheSize(max(1, short - 8 * (long - short)), long - short)


def reads_every_state(model: Model, count: int) -> bool:
    """Return whether a pass of `count` tokens reads each kind of state in the cache.

    Mamba starts again from an empty recurrent state if it is given several tokens. In half precision, or in
    a model that forgets quickly, rounding could hide that in a probe's scores. A state of NaN cannot hide.
    """
    tokens = torch.tensor([random_tokens(model, 5 + count)], device=model.device)
    cache, has_read = forward_with_cache(model, tokens[:, :5], None)[1], []
    for kind, states in cache.states().items():
        if all(state.is_floating_point() for state in states):
            spoilt = cache.of_rows(tokens.new_zeros(1))
            for state in spoilt.states()[kind]:
                state.fill_(torch.nan)
            has_read.append(forward_with_cache(model, tokens[:, 5:], spoilt)[0].isnan().any())
    return bool(has_read) and bool(torch.stack(has_read).all())


def shares_exactly(model: Model, size: CacheSize, longest: int) -> bool:
    """Return whether `copied_cache` gives the network's own scores, on two pairs of texts.

    All four share a long start, and each pair some more. One goes on for more than a chunk. Tokens are scored
    just after the shared parts, where a lost state shows most, and at the texts' ends. The padding token is
    among the shared ones, because some networks give it no position.
    """
    chunk = max(LONG, *(getattr(model.config, name, None) or 0 for name in CHUNK_SIZES))
    tokens, padding = random_tokens(model, LONG + chunk + 30), getattr(model.config, "pad_token_id", None)
    start = [tokens.pop() for _ in range(min(LONG, longest // 2))]
    start[2] = padding if isinstance(padding, int) and 0 <= padding < model.vocabulary else start[2]
    requests = []
    for sizes in ((2, min(chunk + 3, longest - len(start) - 2)), (4, 5)):
        context = start + [tokens.pop() for _ in range(2)]
        for text in [context + [tokens.pop() for _ in range(length)] for length in sizes]:
            requests += [Request(text[: at + 1], at) for at in sorted({len(context) + 1, len(text) - 1})]
    scores = copied_cache.log_probs(model, requests, PLENTY, PLENTY, size, copied_cache.Costs(0, 0)).scores
    expected = padded.log_probs(model, requests, 1, shares_rows=True).scores
    return agree(model, scores, expected) and reads_every_state(model, 2)


def steps_exactly(model: Model, shares_text: bool) -> bool:
    """Return whether `Lockstep` gives the network's own scores, also after a row has left its batch."""
    tokens = random_tokens(model, 24)
    texts = [tokens[:2] + tokens[first : first + 7] for first in (2, 9, 16)]
    lockstep, terms, requests = Lockstep(model, texts, 5, 6, shares_text), [], []
    for rows in ([0, 1, 2], [0, 2], [0, 1]):
        texts, position = [texts[row] for row in rows], lockstep.position + 1
        lockstep.step(rows, [text[position - 1] for text in texts])
        terms += [
            row[text[position]] for row, text in zip(lockstep.logits().log_softmax(-1), texts, strict=True)
        ]
        requests += [Request(text[: position + 1], position) for text in texts]
    return agree(model, torch.stack(terms), plain_scores(model, requests)) and reads_every_state(model, 1)


def try_cache(model: Model) -> CacheUse | None:
    """Return what the network's cache can be used for, or None if it gives other scores even step by step."""
    longest, size = longest_text(model), attempt(lambda: cache_size(model))
    if size is None or longest < SHORTEST:
        return None
    if attempt(lambda: shares_exactly(model, size, longest) and steps_exactly(model, shares_text=True)):
        return CacheUse(size, longest, shares_text=True)
    return (
        CacheUse(size, longest, shares_text=False) if attempt(lambda: steps_exactly(model, False)) else None
    )
