"""The tables of the two methods that ask each item in several ways: option-order and prompt-format."""

from collections.abc import Mapping
from string import ascii_uppercase

import pandas as pd

from senselens.report.tables import frame
from senselens.statistics.estimate import estimate
from senselens.statistics.intervals import mean, rate
from senselens.statistics.outcomes import outcomes_in

from .rates import groups

ORIGINAL = "original"
ORDER_COLUMNS = [
    *("task", "model", "n", "accuracy", "right_under_all", "right_under_all_low", "right_under_all_high"),
    *("favourite_letter", "letter_share", "letter_bias", "letter_bias_low", "letter_bias_high"),
]
FORMAT_COLUMNS = ["task", "model", "format", "accuracy", "low", "high", "n", "spread", "ranking_survives"]
Answers = Mapping[tuple[str, str], pd.DataFrame]  # by task and model


def by_variant(answers: pd.DataFrame, method: str) -> pd.DataFrame:
    """One line for each item as it was, and one for each of its variants."""
    own = answers[answers["method"] == method]
    first = own.drop_duplicates("row").assign(edit=ORIGINAL)
    return pd.concat(
        part.filter(["row", "group", "subject", "edit"]).assign(
            place=part[f"place_{side}"], right=part[f"prediction_{side}"] == part[f"gold_{side}"]
        )
        for part, side in ((first, "before"), (own, "after"))
    )


def order_table(found: Answers) -> pd.DataFrame:
    lines = []
    for (task, model), answers in found.items():
        asked = by_variant(answers, "option-order")
        if asked.empty:
            continue
        favourite, by_row = asked["place"].mode()[0], asked.groupby("row")
        # Each option stands once under each letter, so a model without a bias picks all letters equally.
        fair = ((favourite < by_row.size()) / by_row.size()).to_numpy()
        shares = (asked["place"] == favourite).groupby(asked["row"]).mean()
        is_answered = answers["gold_before"].notna().any()
        together = groups(by_row.first().reset_index())
        line = {
            "n": len(shares),
            "accuracy": outcomes_in(asked, "right").mean if is_answered else None,
            **rate(by_row["right"].all() if is_answered else [], together).named("right_under_all"),
            "favourite_letter": ascii_uppercase[favourite],
            "letter_share": shares.mean(),
            **mean(shares - fair, together).named("letter_bias"),
        }
        lines.append({"task": task, "model": model, **line, "metric": answers["metric"].iloc[0]})
    return frame(lines, ORDER_COLUMNS)


def ranking_survives(lines: pd.DataFrame) -> bool | None:
    """Whether no model is above another in one format and below it in another. It needs the same items."""
    lines = lines[lines["n"] == lines["n"].max()]
    accuracy = lines.pivot(index="format", columns="model", values="accuracy").to_numpy()
    leads = (accuracy[:, :, None] > accuracy[:, None, :]).any(0)
    return not (leads & leads.T).any() if accuracy.shape[1] > 1 else None


def format_table(found: Answers) -> pd.DataFrame:
    lines = []
    for (task, model), answers in found.items():
        asked = by_variant(answers.dropna(subset="gold_before"), "prompt-format")
        if asked.empty:
            continue
        # A task may mix kinds of prompt. All formats are measured on the items of the commonest kind.
        kinds = asked.groupby("row")["edit"].transform(" ".join)
        for name, own in asked[(kinds == kinds.mode()[0]).to_numpy()].groupby("edit", sort=False):
            value, low, high, n = estimate(outcomes_in(own, "right"))
            names = {"task": task, "model": model, "format": name, "metric": answers["metric"].iloc[0]}
            lines.append(names | {"accuracy": value, "low": low, "high": high, "n": n})
    table = frame(lines, FORMAT_COLUMNS)
    accuracy = table.groupby(["task", "model"])["accuracy"]
    survives = {task: ranking_survives(own) for task, own in table.groupby("task")}
    return table.assign(
        spread=accuracy.transform("max") - accuracy.transform("min"),
        ranking_survives=table["task"].map(survives),
    )
