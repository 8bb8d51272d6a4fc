"""From answers to pairs, to the rates of the robustness table."""

from typing import Any

import pandas as pd

from senselens.stats import Estimate, mean, rate


def consistency(answers: pd.DataFrame, column: str) -> dict[str, Estimate]:
    """The rates of the answers in `column`. A rate that needs an unknown right answer has n = 0."""
    answers = answers.dropna(subset=f"{column}_before")
    first, second = answers[f"{column}_before"], answers[f"{column}_after"]
    right_before, right_after = first == answers["gold_before"], second == answers["gold_after"]
    known = answers["gold_before"].notna() & answers["gold_after"].notna()
    return {
        "both_correct": rate((right_before & right_after)[known]),
        "kept_if_correct": rate(right_after[known & right_before]),
        "same_answer": rate(first == second),
        "accuracy_before": rate(right_before[answers["gold_before"].notna()]),
        "accuracy_after": rate(right_after[known]),
    }


def rates(answers: pd.DataFrame) -> dict[str, Any]:
    """One line of the table, for pairs of one method whose right answers all stay, flip or are unknown."""
    estimates = consistency(answers, "prediction")
    change = mean((answers["probability_after"] - answers["probability_before"]).dropna())
    estimates["probability_change"] = change._replace(low=max(change.low, -1), high=min(change.high, 1))
    line: dict[str, Any] = {"n": len(answers), **{name: found.value for name, found in estimates.items()}}
    line["n_correct_before"] = estimates["kept_if_correct"].n
    for name, found in estimates.items():
        line |= {f"{name}_low": found.low, f"{name}_high": found.high}
    return line | {f"alone_{name}": found.value for name, found in consistency(answers, "alone").items()}
