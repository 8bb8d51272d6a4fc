"""The tables of the two methods that ask each item in several ways: option-order and prompt-format."""

from collections.abc import Mapping
from string import ascii_uppercase

import pandas as pd

from senselens.report.tables import frame
from senselens.statistics.estimate import estimate
from senselens.statistics.intervals import mean, rate
from senselens.statistics.outcomes import outcomes_in

from .rates import groups_of

ORIGINAL = "original"
ORDER_COLUMNS = [
    *("task", "model", "n", "accuracy", "right_under_all", "right_under_all_low", "right_under_all_high"),
    *("favourite_letter", "letter_share", "letter_bias", "letter_bias_low", "letter_bias_high"),
]
FORMAT_COLUMNS = ["task", "model", "format", "accuracy", "low", "high", "n", "spread", "ranking_survives"]
Answers = Mapping[tuple[str, str], pd.DataFrame]  # by task and model


def by_variant(answers: pd.DataFrame, method: str) -> pd.DataFrame:
    """Return one line for each item as it was, and one for each variant that a method made of it."""
    variants = answers[answers["method"] == method]
    originals = variants.drop_duplicates("row").assign(edit=ORIGINAL)
    return pd.concat(
        part.filter(["row", "group", "subject", "edit"]).assign(
            place=part[f"place_{side}"], right=part[f"prediction_{side}"] == part[f"gold_{side}"]
        )
        for part, side in ((originals, "before"), (variants, "after"))
    )


def order_table(answers_by_case: Answers) -> pd.DataFrame:
    """Return option_order.csv: each model's accuracy over all rotations, and its bias for one letter."""
    lines = []
    for (task, model), answers in answers_by_case.items():
        variants = by_variant(answers, "option-order")
        if variants.empty:
            continue
        favourite, by_row = variants["place"].mode()[0], variants.groupby("row")
        # Each option stands once under each letter, so a model without a bias picks all letters equally.
        fair = ((favourite < by_row.size()) / by_row.size()).to_numpy()
        shares = (variants["place"] == favourite).groupby(variants["row"]).mean()
        is_answered = answers["gold_before"].notna().any()
        groups = groups_of(by_row.first().reset_index())
        line = {
            "n": len(shares),
            "accuracy": outcomes_in(variants, "right").mean if is_answered else None,
            **rate(by_row["right"].all() if is_answered else [], groups).named("right_under_all"),
            "favourite_letter": ascii_uppercase[favourite],
            "letter_share": shares.mean(),
            **mean(shares - fair, groups).named("letter_bias"),
        }
        lines.append({"task": task, "model": model, **line, "metric": answers["metric"].iloc[0]})
    return frame(lines, ORDER_COLUMNS)


def ranking_survives(lines: pd.DataFrame) -> bool | None:
    """Return whether no model is above another in one format and below it in another.

    Only models that were asked the same items count. With fewer than two, it is None.
    """
    lines = lines[lines["n"] == lines["n"].max()]
    accuracy = lines.pivot(index="format", columns="model", values="accuracy").to_numpy()
    leads = (accuracy[:, :, None] > accuracy[:, None, :]).any(0)
    return not (leads & leads.T).any() if accuracy.shape[1] > 1 else None


def format_table(answers_by_case: Answers) -> pd.DataFrame:
    """Return prompt_formats.csv: each model's accuracy in each format of the prompt."""
    lines = []
    for (task, model), answers in answers_by_case.items():
        variants = by_variant(answers.dropna(subset="gold_before"), "prompt-format")
        if variants.empty:
            continue
        # A task may mix kinds of prompt. All formats are measured on the items of the commonest kind.
        kinds = variants.groupby("row")["edit"].transform(" ".join)
        for name, in_format in variants[(kinds == kinds.mode()[0]).to_numpy()].groupby("edit", sort=False):
            value, low, high, n = estimate(outcomes_in(in_format, "right"))
            names = {"task": task, "model": model, "format": name, "metric": answers["metric"].iloc[0]}
            lines.append(names | {"accuracy": value, "low": low, "high": high, "n": n})
    table = frame(lines, FORMAT_COLUMNS)
    accuracy = table.groupby(["task", "model"])["accuracy"]
    survives = {task: ranking_survives(on_task) for task, on_task in table.groupby("task")}
    return table.assign(
        spread=accuracy.transform("max") - accuracy.transform("min"),
        ranking_survives=table["task"].map(survives),
    )
