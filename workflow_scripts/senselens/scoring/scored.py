"""What every scorer returns, and the scores table that it becomes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from senselens.errors import NotApplicable
from senselens.items import Item, group_keys


class Scored(NamedTuple):
    scores: NDArray[np.float64]  # one log-probability per choice
    shots: int = 0  # how many fitted the window
    truncated: bool = False
    greedy: Sequence[bool] | None = None  # for each choice, whether greedy decoding would write it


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
    """With letters, the options are still listed, and only the question is missing."""
    return replace(item, template="", fields={}, statements=(), description="", kind="choice")


def with_groups(table: pd.DataFrame, items: Sequence[Item]) -> pd.DataFrame:
    """If some items belong together, adds `group`: the first row of each item's group."""
    keys = {item.row: key or item.row for item, key in zip(items, group_keys(items), strict=True)}
    first_rows = {key: row for row, key in reversed(keys.items())}
    if len(first_rows) == len(items):
        return table.drop(columns="group", errors="ignore")
    return table.assign(group=table["row"].map(keys).map(first_rows))


def scores_table(
    scorer: Scorer,
    items: Sequence[Item],
    shots: Sequence[Item] = (),
    choices_alone: bool = False,
    label: str | None = "scoring",
) -> pd.DataFrame:
    """One line per choice. A column that has no meaning for this scorer or task is left out."""
    has_choices = all(item.kind != "greedy" for item in items)
    if not has_choices and scorer.score(items[:1])[0].greedy is None:
        raise NotApplicable("the task asks what greedy decoding would write, and this model cannot tell")
    table = pd.DataFrame(
        [
            {
                "row": item.row,
                "choice": index,
                "score": result.scores[index],
                "gold": None if item.gold is None else int(index == item.gold),
                "option_chars": len(item.options[index]),
                "scored_chars": len(answer),
                "shots": result.shots,
                "truncated": int(result.truncated),
                "scored_bytes": len(item.choices[index].continuation.encode()),
                "greedy": result.greedy and int(result.greedy[index]),
            }
            for item, result in zip(items, scorer.score(items, shots, label), strict=True)
            for index, answer in enumerate(item.answer_texts)
        ]
    )
    if choices_alone and scorer.scores_alone and has_choices:
        bare = [options_alone(item) for item in items]
        alone = scorer.score(bare, label=label and "choices alone")
        table["option_alone"] = np.concatenate([result.scores for result in alone])
        if scorer.scores_text:
            # With letters, or around a blank, the text that is scored is not the option.
            texts = [
                replace(x, options=item.answer_texts, lettered=False)
                for x, item in zip(bare, items, strict=True)
            ]
            if texts != bare:
                alone = scorer.score(texts, label=label and "continuations alone")
            table["score_alone"] = np.concatenate([result.scores for result in alone])
    table = with_groups(table, items)
    unknown = ["greedy"] if table["greedy"].isna().any() else []
    return table.drop(columns=unknown + ["scored_chars", "scored_bytes"] * (not scorer.scores_text))
