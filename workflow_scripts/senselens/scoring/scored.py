"""What every scorer returns, and the scores table that it becomes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from senselens.items import Item


class Scored(NamedTuple):
    scores: NDArray[np.float64]  # one log-probability per choice
    shots: int = 0  # how many fitted the window
    truncated: bool = False


class Scorer(Protocol):
    @property
    def provenance(self) -> dict[str, Any]: ...

    @property
    def scores_text(self) -> bool:
        """Whether a score is the probability of the choice's text, rather than a head's verdict on it."""

    @property
    def scores_alone(self) -> bool:
        """Whether it can score a choice under an empty context."""

    def score(
        self, items: Sequence[Item], shots: Sequence[Item] = (), label: str | None = None
    ) -> list[Scored]:
        """With a `label`, progress is shown."""


def options_alone(item: Item) -> Item:
    return replace(item, template="", fields={}, statements=(), kind="choice")


def scored_texts(item: Item) -> tuple[str, ...]:
    return tuple(choice.continuation.removeprefix(" ") for choice in item.choices)


def scores_table(
    scorer: Scorer, items: Sequence[Item], shots: Sequence[Item] = (), choices_alone: bool = False
) -> pd.DataFrame:
    """One line per choice. A column that has no meaning for this scorer or task is left out."""
    scored = scorer.score(items, shots, "scoring")
    table = pd.DataFrame(
        [
            {
                "row": item.row,
                "choice": index,
                "score": result.scores[index],
                "gold": None if item.gold is None else int(index == item.gold),
                "option_chars": len(item.options[index]),
                "scored_chars": len(scored_texts(item)[index]),
                "shots": result.shots,
                "truncated": int(result.truncated),
            }
            for item, result in zip(items, scored, strict=True)
            for index in range(len(item.options))
        ]
    )
    if choices_alone and scorer.scores_alone:
        alone = scorer.score([options_alone(item) for item in items], label="choices alone")
        table["option_alone"] = np.concatenate([result.scores for result in alone])
        if scorer.scores_text:
            # Around a blank, the text that is scored is not the option.
            texts = [replace(options_alone(item), options=scored_texts(item)) for item in items]
            if any(text.options != item.options for text, item in zip(texts, items, strict=True)):
                alone = scorer.score(texts, label="continuations alone")
            table["score_alone"] = np.concatenate([result.scores for result in alone])
    return table if scorer.scores_text else table.drop(columns="scored_chars")
