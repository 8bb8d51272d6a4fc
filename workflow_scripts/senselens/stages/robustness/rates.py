"""From answers to pairs, to the rates of the robustness table."""

from typing import Any

import pandas as pd

from senselens.scoring.cautions import FEWEST_ITEMS, NEARLY_ALWAYS
from senselens.statistics.intervals import Estimate, mean, rate


def groups_of(answers: pd.DataFrame) -> pd.Series | None:
    """Return each pair's group, or None if all pairs are independent.

    The pairs of one item are not independent, and nor are those of one group of items.
    """
    keys = answers.get("group", answers["row"])
    return keys if keys.duplicated().any() else None


def consistency(answers: pd.DataFrame, column: str) -> dict[str, Estimate]:
    """Return the rates of the answers in `column`. A rate that needs an unknown right answer has n = 0."""
    answers = answers.dropna(subset=f"{column}_before")
    first, second = answers[f"{column}_before"], answers[f"{column}_after"]
    right_before, right_after = first == answers["gold_before"], second == answers["gold_after"]
    known = answers["gold_before"].notna() & answers["gold_after"].notna()
    outcomes = {
        "both_correct": (right_before & right_after)[known],
        "kept_if_correct": right_after[known & right_before],
        "same_answer": first == second,
        "accuracy_before": right_before[answers["gold_before"].notna()],
        "accuracy_after": right_after[known],
    }
    return {name: rate(values, groups_of(answers.loc[values.index])) for name, values in outcomes.items()}


def change_in(answers: pd.DataFrame, measure: str) -> Estimate:
    """Return the mean change that the edits make to `probability` or `margin`."""
    known = answers.dropna(subset=f"{measure}_before")
    return mean(known[f"{measure}_after"] - known[f"{measure}_before"], groups_of(known))


def gives_one_answer(answers: pd.DataFrame) -> bool:
    """Return whether the model picks the same place, such as A or yes, nearly whatever it is asked."""
    if answers.empty:
        return False
    places = pd.concat([answers["place_before"], answers["place_after"]]).value_counts(normalize=True)
    is_wrong = answers["gold_after"].notna() & (answers["prediction_after"] != answers["gold_after"])
    is_deserved = (answers["gold_before"] == places.index[0]).all() and is_wrong.mean() <= 1 - NEARLY_ALWAYS
    needed = NEARLY_ALWAYS if answers["row"].nunique() >= FEWEST_ITEMS else 1
    return bool(places.iloc[0] >= needed and not is_deserved)


def rates(answers: pd.DataFrame) -> dict[str, Any]:
    """Return one line of robustness.csv, for pairs of one method and one kind of `answer`."""
    estimates, change = consistency(answers, "prediction"), change_in(answers, "probability")
    estimates["probability_change"] = change._replace(low=max(change.low, -1), high=min(change.high, 1))
    estimates["margin_change"] = change_in(answers, "margin")
    line: dict[str, Any] = {
        "n": len(answers),
        **{name: estimate.value for name, estimate in estimates.items()},
    }
    line |= {"n_correct_before": estimates["kept_if_correct"].n, "one_answer": gives_one_answer(answers)}
    for name, estimate in estimates.items():
        line |= {f"{name}_low": estimate.low, f"{name}_high": estimate.high}
    return line | {
        f"alone_{name}": estimate.value for name, estimate in consistency(answers, "alone").items()
    }
