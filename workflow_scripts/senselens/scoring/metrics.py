"""From a scores table to what happened on each item, and to rates with intervals."""

import numpy as np
import pandas as pd

from senselens.errors import UserError
from senselens.stats import Estimate, mean, rate

BASELINES = ("chance", "majority", "shortest", "longest", "choices_alone")
LOSSES = ("cross_entropy", "bits_per_byte", "perplexity")
SUMMARY_COLUMNS = ["metric", *Estimate._fields]


def is_greedy(scores: pd.DataFrame) -> bool:
    """Whether each item has one continuation, as in LAMBADA, and no choices."""
    return "greedy" in scores and bool(((scores["choice"] == 0) & (scores["gold"] == 1)).all())


def in_order(scores: pd.DataFrame) -> pd.DataFrame:
    """So that a table which a user has sorted or put together gives the same answers."""
    if missing := [column for column in ("row", "choice", "score", "gold") if column not in scores]:
        raise UserError(f"These scores have no column '{missing[0]}'. Give a table as `score` returns it.")
    if scores.duplicated(["row", "choice"]).any():
        raise UserError("These scores hold a row's choice twice. Give those of one model on one task.")
    if (unscored := scores.loc[~np.isfinite(scores["score"]), "row"]).size:
        raise UserError(f"Row {unscored.iloc[0]} has a score that is not a number. Score it again.")
    choices = scores.groupby("row")["choice"].agg(["size", "max"])
    if is_greedy(scores):
        return scores.sort_values("row", ignore_index=True)
    if (cut := (choices["size"] < 2) | (choices["size"] != choices["max"] + 1)).any():
        raise UserError(f"Row {cut.idxmax()} lacks some choices. Keep or drop an item's lines together.")
    return scores.sort_values(["row", "choice"], ignore_index=True)


def pick(scores: pd.DataFrame, values: pd.Series) -> pd.Series:
    """By row: the choice with the highest value, and the first of them in a tie."""
    return scores.loc[values.groupby(scores["row"], sort=False).idxmax()].set_index("row")["choice"]


def log_shares(scores: pd.DataFrame) -> pd.Series:
    """Each choice's log-probability among its item's choices."""
    shifted = scores["score"] - scores.groupby("row")["score"].transform("max")
    return shifted - np.log(np.exp(shifted).groupby(scores["row"]).transform("sum"))


def predictions(scores: pd.DataFrame, metric: str = "acc") -> pd.DataFrame:
    """By row: the `prediction` under a metric, the `confidence` in it, and the `gold` choice, if known.

    Scores that do not allow the metric, such as those of a head, go by acc.
    """
    scores = in_order(scores)
    if is_greedy(scores):  # there is no prediction where the model would write something else
        written = scores.set_index("row")
        prediction = written["choice"].astype("Int64").where(written["greedy"] == 1)
        return pd.DataFrame({"prediction": prediction, "confidence": np.exp(written["score"]), "gold": 0})
    chosen = pick(scores, rankings(scores).get(metric, scores["score"]))
    is_chosen = scores["choice"] == scores["row"].map(chosen)
    return pd.DataFrame(
        {
            "prediction": chosen,
            "confidence": np.exp(log_shares(scores)[is_chosen]).set_axis(chosen.index),
            "gold": scores[scores["gold"] == 1].set_index("row")["choice"].astype("Int64"),
        }
    )


def rankings(scores: pd.DataFrame) -> dict[str, pd.Series]:
    """For each metric and baseline that the table allows, the value by which it picks a choice."""
    found = {"acc": scores["score"]}
    if "scored_chars" in scores:
        found["acc_norm"] = scores["score"] / scores["scored_chars"].clip(lower=1)
    if "score_alone" in scores:
        found["acc_pmi"] = scores["score"] - scores["score_alone"]
    if "option_chars" in scores:
        found |= {"shortest": -scores["option_chars"], "longest": scores["option_chars"]}
    if "option_alone" in scores:
        found["choices_alone"] = scores["option_alone"]
    return found


def outcomes(scores: pd.DataFrame) -> pd.DataFrame:
    """By row, one column per metric and baseline that the table allows. Empty without answers.

    The column `perplexity` holds its logarithm, and `group` is there if some items belong together.
    """
    scores = in_order(scores)
    right = scores["gold"] == 1
    gold = scores[right].set_index("row")["choice"]
    if gold.empty:
        return pd.DataFrame()
    answers = right.groupby(scores["row"]).sum()
    if (answers != 1).any():
        raise UserError(f"Row {(answers != 1).idxmax()} does not have exactly one gold choice. Give it one.")
    shared = {"group": scores[right].set_index("row")["group"]} if "group" in scores else {}
    if "scored_bytes" in scores:
        shared["bits_per_byte"] = (-scores["score"] / np.log(2) / scores["scored_bytes"])[right].set_axis(
            gold.index
        )
    if is_greedy(scores):
        written = scores.set_index("row")
        return pd.DataFrame({"acc": written["greedy"] == 1, "perplexity": -written["score"], **shared})
    table = pd.DataFrame({name: pick(scores, values) == gold for name, values in rankings(scores).items()})
    return table.assign(
        cross_entropy=-log_shares(scores)[right].set_axis(gold.index),
        chance=1 / scores.groupby("row").size(),
        majority=gold == gold.mode()[0],
        **shared,
    )


def estimate(found: pd.DataFrame, metric: str) -> Estimate:
    """One metric of a table of outcomes."""
    values, groups = found[metric], found.get("group")
    if metric == "chance":  # known exactly
        return Estimate._make([values.mean()] * 3 + [len(values)])
    if metric not in LOSSES:
        return rate(values, groups)
    value, low, high, n = mean(values, groups)
    bounds = np.maximum([value, low, high], 0)
    return Estimate._make([*(np.exp(bounds) if metric == "perplexity" else bounds), n])


def summarise(scores: pd.DataFrame) -> pd.DataFrame:
    """One line per metric and baseline: `metric, value, low, high, n`, with 95% intervals."""
    found = outcomes(scores)
    names = sorted((name for name in found if name != "group"), key=lambda name: name in BASELINES)
    return pd.DataFrame([(name, *estimate(found, name)) for name in names], columns=SUMMARY_COLUMNS)
