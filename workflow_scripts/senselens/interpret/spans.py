"""An item as the tokens whose attention is read, and where its parts lie among them."""

from collections.abc import Iterator
from typing import NamedTuple

from senselens.items import Item
from senselens.scoring.encode import Encoder
from senselens.scoring.prompts import render


class Span(NamedTuple):
    """A named range of an item's tokens, such as its question."""

    name: str
    start: int
    end: int


class Marked(NamedTuple):
    """An item's tokens, with the spans of its parts."""

    tokens: list[int]
    context: Span  # the item's own context, without shots or special tokens
    spans: list[Span]  # its fields and statements; one that was truncated away is empty
    shots: int
    truncated: bool


def mark(encoder: Encoder, item: Item, answered: bool = False) -> Marked:
    """Return an item's tokens and spans, with its context as it is scored.

    If `answered`, the correct choice follows the context. An item without an answer gets its first choice.
    """
    encoded, choice = encoder.encode(item), item.gold or 0
    tokens, start = encoded.requests[choice][:2]
    text, _, item_start = render(item, encoded.shots, encoder.chat)[choice]
    length = len(item.choices[choice].context.rstrip())  # a chat template's own text follows it
    offsets = encoder.offsets(text)
    has_blank = item.kind in ("blank", "ending") and not item.lettered
    end = start - (len(encoder.delimiter) if encoder.model.head is not None else 0)
    first = end - len(offsets)  # below the opening token if the context was truncated

    def span(name: str, left: int, right: int) -> Span:
        filled = name == "sentence" and has_blank  # the context ends inside it
        left, right = left + item_start, (length if filled else right) + item_start
        inside = [first + at for at, (a, b) in enumerate(offsets) if a < right and b > left]
        visible = [at for at in inside if at >= len(encoder.opening)]
        return Span(name, visible[0], visible[-1] + 1) if visible else Span(name, 0, 0)

    spans = [span(*part) for part in item.spans]
    if answered and has_blank and item.kind == "blank":  # the choice ends the context
        spans.append(span("choice", length - len(item.options[choice].rstrip()), length))
    elif answered:
        spans.append(Span("choice", start, len(tokens) - len(encoder.closing)))
    else:
        tokens = tokens[:end] + (encoder.closing if encoder.model.masked else [])
    window = encoder.model.window  # a scored request may be one token longer, as its last is never read
    spans = [part._replace(end=min(part.end, window)) for part in spans]
    return Marked(tokens[:window], span("context", 0, len(text)), spans, encoded.shots, encoded.truncated)


def characters(encoder: Encoder, tokens: list[int]) -> Iterator[tuple[str, int]]:
    """Yield the text and the number of tokens of each shortest run of tokens that is whole characters."""
    done = 0
    while done < len(tokens):
        ends = range(done + 1, min(len(tokens), done + 4) + 1)
        texts = ((encoder.tokenizer.decode(tokens[done:end]), end - done) for end in ends)
        whole = ((text, count) for text, count in texts if not text.endswith("\ufffd"))
        text, count = next(whole, ("\ufffd", 1))
        yield text, count
        done += count
