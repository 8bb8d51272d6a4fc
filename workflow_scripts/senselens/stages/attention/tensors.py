"""Full attention maps of a few items or texts, and pooled attention over many."""

import numpy as np

from senselens.errors import UserError
from senselens.files.roles import Input, Output
from senselens.interpret.archive import write_arrays
from senselens.interpret.attention import attention_maps
from senselens.interpret.pooling import has_context, pool
from senselens.interpret.spans import Span, characters, mark
from senselens.items import Item, chosen_items, read_items, require_questions, sample_items
from senselens.models.heads import head_grid
from senselens.models.load import load
from senselens.models.resolved import read_resolved
from senselens.models.spec import Precision
from senselens.scoring.encode import Encoder

Text = tuple[str, list[int], list[Span]]  # its label, tokens and spans


def item_text(encoder: Encoder, item: Item) -> Text:
    """Return an item's label, tokens and spans, with its right choice at the end."""
    marked = mark(encoder, item, answered=True)
    return f"row {item.row}{' (truncated)' if marked.truncated else ''}", marked.tokens, marked.spans


def users_text(encoder: Encoder, number: int, text: str) -> Text:
    """Return the label, tokens and span of an entry of `attention.texts`."""
    ids, model = encoder.ids(text), encoder.model
    tokens = [*encoder.opening, *ids, *encoder.closing]
    if not ids or len(tokens) > model.window:
        raise UserError(
            f"attention.texts, entry {number}, has {len(ids)} tokens, and {model.name} takes 1 to "
            f"{model.window - len(tokens) + len(ids)}. Change the text."
        )
    return f"text {number}", tokens, [Span("text", len(encoder.opening), len(encoder.opening) + len(ids))]


def save_attention(
    out: Output,
    model: Input,
    items: Input,
    rows: list[int] | None,
    texts: list[str],
    pooled_items: int,
    max_megabytes: float,
    seed: int,
    precision: Precision = "float32",
) -> None:
    """Save the full attention maps of some rows and texts, and attention pooled over many items."""
    all_items = read_items(items)
    require_questions(all_items)
    if not all_items:
        raise UserError(f"{items} has no items. Raise `limit` or `sample`.")
    loaded = load(read_resolved(model, items), precision, eager=True)
    encoder = Encoder(loaded)
    inputs = [item_text(encoder, item) for item in chosen_items(all_items, rows, items)]
    inputs += [users_text(encoder, *text) for text in enumerate(texts)]
    layers, heads = head_grid(loaded.network)
    megabytes = sum(4 * layers * heads * len(tokens) ** 2 for _, tokens, _ in inputs) / 1e6
    if megabytes > max_megabytes:
        raise UserError(
            f"These attention maps would take {megabytes:,.1f} MB, and attention.max_megabytes is "
            f"{max_megabytes:g}. Choose fewer or shorter rows and texts, or raise it."
        )
    arrays = {"labels": np.array([label for label, _, _ in inputs], dtype=str)}
    for index, weights in attention_maps(loaded, [tokens for _, tokens, _ in inputs]):
        _, tokens, spans = inputs[index]
        arrays |= {
            f"map_{index}": weights.numpy(),
            f"token_ids_{index}": np.array(tokens),
            f"tokens_{index}": np.array(token_texts(encoder, tokens)),
            f"span_names_{index}": np.array([span.name for span in spans], dtype=str),
            f"spans_{index}": np.array([span[1:] for span in spans]),
        }
    with_context = list(filter(has_context, all_items))
    if with_context:
        arrays |= pool(loaded, sample_items(with_context, pooled_items, seed))
    settings = {"rows": rows, "texts": texts, "items": pooled_items, "seed": seed}
    counts = {
        "no_context": len(all_items) - len(with_context),
        "truncated": int(np.sum(arrays.get("truncated", 0))),
    }
    write_arrays(out, arrays, model=loaded.provenance, settings=settings, counts=counts, items=str(items))


def token_texts(encoder: Encoder, tokens: list[int]) -> list[str]:
    """Return each token as text.

    Tokens that hold only some bytes of a character all show the whole character.
    """
    return [text for text, count in characters(encoder, tokens) for _ in range(count)]
