"""What would make an accuracy mislead, in short phrases that stand beside it."""

from collections.abc import Sequence

import pandas as pd

from senselens.items import Item
from senselens.scoring.metrics import is_greedy, pick

NEARLY_ALWAYS = 0.9
FEWEST_ITEMS = 10


def one_sided(answers: pd.Series, right_answers: pd.Series) -> str | None:
    """The answer that a model nearly always gives, unless it is nearly always right too."""
    if len(answers) < FEWEST_ITEMS:
        return None
    shares = answers.value_counts(normalize=True)
    favourite, share = shares.index[0], shares.iloc[0]
    is_deserved = (right_answers == favourite).mean() >= share - 0.05
    return (
        f"answers {favourite} to {share:.0%} of the items"
        if share >= NEARLY_ALWAYS and not is_deserved
        else None
    )


def answer_name(item: Item, choice: int) -> str:
    if item.lettered:
        return item.answer_texts[choice]
    return f"“{item.options[choice].casefold()}”" if item.kind == "yes_no" else f"with choice {choice + 1}"


def cautions(scores: pd.DataFrame, items: Sequence[Item], shots: int) -> list[str]:
    found: list[str] = []
    first = scores.drop_duplicates("row")
    if not is_greedy(scores):
        by_row = {item.row: item for item in items}
        chosen = pd.Series(
            [answer_name(by_row[row], at) for row, at in pick(scores, scores["score"]).items()]
        )
        right = pd.Series(
            [answer_name(x, x.gold) for x in map(by_row.__getitem__, first["row"]) if x.gold is not None]
        )
        found += filter(None, [one_sided(chosen, right)])
        is_top = scores["score"] == scores.groupby("row")["score"].transform("max")
        if tied := int((is_top.groupby(scores["row"]).sum() > 1).sum()):
            found.append(f"{tied} of {len(first)} items are exact ties, which go to the first choice")
    if "shots" in scores and (short := int((first["shots"] < shots).sum())):
        found.append(
            f"{short} of {len(first)} items got fewer than {shots} shots, as few as {first['shots'].min()}"
        )
    return found
