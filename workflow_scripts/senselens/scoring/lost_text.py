"""Finds the text that a tokenizer loses, for which there are no bits per byte.

Bits per byte divide a loss by all the bytes of a text. A tokenizer that drops characters, replaces them with
<unk> or folds their case leaves the model less to predict, and so would look better than it is.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice, zip_longest
from typing import Any
from unicodedata import normalize

import pandas as pd

from senselens.errors import NotApplicable, warn
from senselens.items import Item
from senselens.scoring.token_memory import TokenMemory

MOST_LEFT_OUT = 0.1  # of a task. If more is lost, the rest no longer stands for the task.
SHOWN = 20  # characters of an example


@dataclass(frozen=True)
class PlainTokenizer:
    """A tokenizer for which all input is text: "<s>" is three characters, and not the BOS token."""

    tokenizer: Any
    line_break: int | None = None  # the token that stands for "\n", if the model was trained so
    memory: TokenMemory | None = None

    def ids(self, text: str) -> list[int]:
        return self.batch_ids([text])[0]

    def batch_ids(self, texts: Sequence[str]) -> list[list[int]]:
        """Return the tokens of each text, with one call of the tokenizer, or none if all are remembered."""
        return self.memory.recall_all(texts, self.new_ids) if self.memory else self.new_ids(texts)

    def new_ids(self, texts: Sequence[str]) -> list[list[int]]:
        if self.line_break is None:
            return self.call(list(texts))
        lines = iter(self.call([line for text in texts for line in text.split("\n")]))
        return [
            [token for line in islice(lines, 1 + text.count("\n")) for token in (self.line_break, *line)][1:]
            for text in texts
        ]

    def call(self, texts: list[str]) -> list[list[int]]:
        if not texts or hasattr(self.tokenizer, "opening"):  # A CustomTokenizer takes one text at a time.
            return [self.tokenizer.ids(text) for text in texts]
        # Mistral's own tokenizer never reads a special token in a text, and refuses to be told so.
        must_be_told = type(self.tokenizer).__name__ != "MistralCommonBackend"
        options = {"add_special_tokens": False, "split_special_tokens": must_be_told, "verbose": False}
        return self.tokenizer(texts, return_attention_mask=False, **options)["input_ids"]

    def text(self, tokens: list[int]) -> str:
        text = self.tokenizer.decode(tokens, clean_up_tokenization_spaces=False)
        return text if self.line_break is None else text.replace(self.tokenizer.decode(self.line_break), "\n")

    def lost_in(self, text: str, tokens: list[int] | None = None) -> str:
        """Return an example of what the text's tokens do not give back, or "" if they give back all of it.

        Two changes are harmless: Unicode normalisation (NFKC), and white space at either end of the text.
        """
        decoded = self.text(self.ids(text) if tokens is None else tokens)
        if decoded == text:
            return ""
        original, decoded = (normalize("NFKC", version).strip() for version in (text, decoded))
        return "" if original == decoded else first_change(original, decoded)


def first_change(original: str, decoded: str) -> str:
    """Describe where two texts first differ, as in: "The cat" comes back as "the cat"."""
    place = next(at for at, (a, b) in enumerate(zip_longest(original, decoded)) if a != b)
    start = max(place - SHOWN // 2, original.rfind(" ", 0, place) + 1)  # of the word, unless that is long
    before, after = (
        json.dumps(text[start : start + SHOWN], ensure_ascii=False) for text in (original, decoded)
    )
    return f"{before} comes back as {after}"


def with_losses(table: pd.DataFrame, losses: dict[int, str]) -> pd.DataFrame:
    """Return a scores table in which the rows that lose text have no `scored_bytes`, and say what is `lost`.

    `losses` has an example for each such row.
    """
    if not losses:
        return table
    lost = table["row"].map(losses)
    return table.assign(scored_bytes=table["scored_bytes"].mask(lost.notna(), 0), lost=lost)


def unless_much_is_lost(table: pd.DataFrame, items: Sequence[Item], needs_bytes: bool) -> pd.DataFrame:
    """Return a whole task's scores, with no `scored_bytes` at all if too much of the task loses text.

    With `needs_bytes`, bits per byte are the only figure, so the task does not apply to the model then.
    """
    if "lost" not in table:
        return table
    sizes = pd.Series({item.row: item.document.bytes if item.document else 1 for item in items})
    if sizes[table.loc[table["lost"].notna(), "row"].unique()].sum() <= MOST_LEFT_OUT * sizes.sum():
        return table
    table = table.assign(scored_bytes=0)
    if needs_bytes:
        raise NotApplicable(describe_losses(table))
    return table


def describe_losses(table: pd.DataFrame) -> str:
    """Return a phrase on the rows of a scores table that lose text, or "" if none does."""
    if "lost" not in table or (lossy := table.dropna(subset="lost").drop_duplicates("row")).empty:
        return ""
    outcome = "bits per byte leave those out" if table["scored_bytes"].any() else "there are no bits per byte"
    return (
        f"the tokenizer loses text in {len(lossy)} of {table['row'].nunique()} items, so {outcome} "
        f"(in row {lossy['row'].iloc[0]}, {lossy['lost'].iloc[0]})"
    )


def warn_if_no_bits(table: pd.DataFrame, model: str, task: str) -> None:
    """Warn if lost text leaves a task no bits per byte. There is then no figure that a caution could mark."""
    if "lost" in table and not table["scored_bytes"].any():
        warn(f"{model} on {task}: {describe_losses(table)}.")
