"""The only place that decides whether an item was answered rightly. There is one grader for each kind.

Where all choices share the scored text, as in WinoGrande, acc, acc_norm and acc_pmi are equal. A guess has a
cross-entropy of ln(choices). A model that is not fine-tuned is often far above that, because long choices
differ by many nats.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import log_softmax, softmax

from senselens.errors import UserError
from senselens.files.migrations import migrate_scores
from senselens.items import WITHOUT_CHOICES, Item
from senselens.scoring.lm_eval_marks import choice_marks, with_marks, written_marks
from senselens.scoring.matching import Marks, mark
from senselens.scoring.scorer import Scorer
from senselens.scoring.scores_file import ANSWER, scores_table
from senselens.statistics.metrics import BITS
from senselens.statistics.outcomes import Outcomes, subject_weights
from senselens.tasks.lm_eval_tasks import MATCHING

# Each with a column that it needs.
ACCURACIES = {
    "acc": "score",
    "acc_norm": "scored_chars",
    "acc_pmi": "score_alone",
    "acc_per_token": "counted_tokens",
}
ANSWER_COLUMNS = ("prediction", "confidence", "gold", "correct")
Grid = dict[str, NDArray]  # each column of a scores table as [item, choice], with NaN for a missing choice


class Ranking(NamedTuple):
    """How a metric weighs the log-probabilities of an item's choices. Both arrays are [..., choice]."""

    offsets: NDArray  # acc_pmi subtracts the score that a choice has without the question
    lengths: NDArray  # acc_norm divides by the number of characters, and acc_per_token by that of tokens

    def logits(self, scores: NDArray) -> NDArray:
        """Return the weighed scores. The highest is the answer, and a softmax gives the confidence in it.

        Scores per character lie close together, so their softmax would always be near a guess. They are
        multiplied by the item's mean length, which changes no answer and brings them back to nats.
        """
        weighed = (scores - self.offsets) / self.lengths * np.nanmean(self.lengths, -1, keepdims=True)
        return np.nan_to_num(weighed, nan=-np.inf)


@dataclass(frozen=True)
class Graded:
    """One model's answers on one task, and each item's outcome in every metric."""

    kind: str  # of the items, as the scores' column `kind` has it
    metric: str  # that chose the answers
    # By row: ANSWER_COLUMNS, the choice without the question (`alone`), the text that the model has
    # `written`, and the answer that was `found` in that text.
    answers: pd.DataFrame
    measures: dict[str, Outcomes]  # each metric and baseline that the scores allow; none without answers
    scores: NDArray  # [item, choice]
    ranking: Ranking
    totals: dict[str, float] = field(default_factory=dict)  # lm-eval's metrics that are no mean over items

    @property
    def outcomes(self) -> Outcomes:
        return self.measures[self.metric]

    @property
    def logits(self) -> NDArray:
        return self.ranking.logits(self.scores)


def ranking_of(grid: Grid, metric: str) -> Ranking:
    if metric == "acc_per_token":
        # A choice in which no token counts has no mean. In nanochat it wins only if it is the first.
        loses = (grid["counted_tokens"] == 0) & (np.arange(grid["score"].shape[1]) > 0)
        offsets = np.where(loses, np.nan, grid["score"] - grid["counted_score"])
        return Ranking(offsets, grid["counted_tokens"].clip(min=1))
    zeros = 0 * grid["score"]
    offsets = grid["score_alone"] if metric == "acc_pmi" else zeros
    return Ranking(offsets, grid["scored_chars"].clip(min=1) if metric == "acc_norm" else zeros + 1)


def pick(grid: Grid, metric: str, column: str = "score") -> NDArray:
    """Return [item]: the choice that the metric takes. In a tie, that is the first."""
    return ranking_of(grid, metric).logits(grid[column]).argmax(-1)


def pick_alone(grid: Grid, metric: str, gold: NDArray) -> NDArray:
    """Return [item]: the choice that the model takes when it sees no question, by the same metric.

    acc_pmi subtracts just these scores, so without the question it can only guess. That baseline would be
    too easy to beat. It gets the metric that does best without the question instead. So does
    acc_per_token, whose tokens are counted with the question.
    """
    metrics = [name for name in ("acc", "acc_norm", "acc_pmi") if ACCURACIES[name] in grid]
    picks = [
        pick(grid, name, "option_alone") for name in ([metric] if metric in ("acc", "acc_norm") else metrics)
    ]
    return max(picks, key=lambda chosen: np.sum(chosen == gold))


def bits_per_byte(grid: Grid, gold: NDArray) -> dict[str, NDArray]:
    """Return the bits per byte of each right answer. A row without `scored_bytes` gets NaN."""
    if "scored_bytes" not in grid or not (grid["scored_bytes"] > 0).any():
        return {}
    score, size = (grid[name][np.arange(len(gold)), gold] for name in ("score", "scored_bytes"))
    return {BITS: -score / np.where(size > 0, size, np.nan) / np.log(2)}


def grade_choices(grid: Grid, metric: str, gold: NDArray) -> tuple[dict[str, Any], dict[str, NDArray]]:
    """Return each item's answer, and its value in each measure."""
    answers: dict[str, Any] = {
        "prediction": pick(grid, metric),
        "confidence": softmax(ranking_of(grid, metric).logits(grid["score"]), -1).max(-1),
    }
    log_shares = log_softmax(ranking_of(grid, "acc").logits(grid["score"]), -1)
    values = {name: pick(grid, name) == gold for name, column in ACCURACIES.items() if column in grid}
    values["cross_entropy"] = -log_shares[np.arange(len(gold)), gold]
    values |= bits_per_byte(grid, gold)
    values["chance"] = 1 / np.isfinite(grid["score"]).sum(-1)
    values["majority"] = gold == np.bincount(gold).argmax()
    if "option_chars" in grid:
        values["shortest"] = np.nanargmin(grid["option_chars"], -1) == gold
        values["longest"] = np.nanargmax(grid["option_chars"], -1) == gold
    if "option_alone" in grid:
        answers["alone"] = pick_alone(grid, metric, gold)
        values["choices_alone"] = answers["alone"] == gold
    return answers, values


def grade_last_word(grid: Grid, metric: str, gold: NDArray) -> tuple[dict[str, Any], dict[str, NDArray]]:
    """Return each item's answer and measures, for a task such as LAMBADA.

    An item is right if greedy decoding would write its one choice. If not, it has no prediction.
    """
    score, is_written = grid["score"][:, 0], grid["greedy"][:, 0] == 1
    answers = {"prediction": np.where(is_written, 0, np.nan), "confidence": np.exp(score)}
    return answers, {"acc": is_written, "perplexity": -score, **bits_per_byte(grid, gold)}


def rates_of(marks: Marks) -> dict[str, NDArray]:
    """Return each rate as an array. One whose values are all 0 or 1 is boolean, and so gets exact tests."""
    return {
        name: np.array(values, bool if set(values) <= {0, 1} else float)
        for name, values in marks.rates.items()
    }


def grade_written(lines: pd.DataFrame) -> tuple[dict[str, Any], dict[str, NDArray], dict[str, float]]:
    """Return the written answers, each item's rates, and the metrics that have only a total.

    A wrong answer has no prediction. `lines` has one for each item, in the order of the rows.
    """
    written, accepted = (list(map(json.loads, lines[name])) for name in ("written", "accepted"))
    matching = lines["matching"].iloc[0]
    if matching.startswith(MATCHING):
        marks = written_marks(matching.removeprefix(MATCHING), lines)
    else:
        marks = mark(matching, written, accepted)
    rates = rates_of(marks)
    answers = {"found": marks.found, "hit_limit": lines["hit_limit"].to_numpy()}
    for values in list(rates.values())[:1]:
        answers["prediction"] = np.where(values == 1, 0, np.nan)
    return answers, rates, marks.totals


def text_losses(grid: Grid) -> tuple[dict[str, NDArray], dict[str, NDArray]]:
    """Return each document's loss for each byte, token or word, and its number of those as its weight.

    Each figure is a ratio of sums, which the weighted mean of these losses gives.
    """
    units = {BITS: "scored_bytes", "perplexity": "tokens", "word_perplexity": "words"}
    weights = {
        name: grid[column][:, 0] for name, column in (units | {"byte_perplexity": "scored_bytes"}).items()
    }
    values = {name: -grid["score"][:, 0] / np.where(counts, counts, 1) for name, counts in weights.items()}
    values[BITS] /= np.log(2)
    return {name: np.where(weights[BITS] > 0, losses, np.nan) for name, losses in values.items()}, weights


def checked(scores: pd.DataFrame) -> pd.DataFrame:
    """Return a user's table of scores in today's format, and refuse one that would mislead.

    Users may sort, filter or join the tables that they get.
    """
    if missing := [column for column in ("row", "choice", "score", "gold") if column not in scores]:
        raise UserError(f"These scores have no column '{missing[0]}'. Give a table as `score` returns it.")
    if scores.empty:
        raise UserError("These scores have no lines. Give a table as `score` returns it.")
    if not (is_finite := np.isfinite(scores["score"].to_numpy(float))).all():
        row = scores["row"].iloc[is_finite.argmin()]
        raise UserError(f"Row {row} has a score that is not a number. Score it again.")
    return migrate_scores(scores)


def as_grid(scores: pd.DataFrame) -> tuple[pd.Index, Grid]:
    """Return the rows in order, and each numeric column by item and choice. Each item must be whole."""
    rows, places = np.unique(scores["row"].to_numpy(), return_inverse=True)
    kinds = scores["kind"].unique()
    choices = scores["choice"].to_numpy(int) * (ANSWER not in kinds)  # the right answer, scored alone
    counts = np.zeros((len(rows), choices.max() + 1), int)
    np.add.at(counts, (places, choices), 1)
    if counts.max() > 1:
        raise UserError("These scores hold a row's choice twice. Give those of one model on one task.")
    fewest = 1 if set(kinds) <= {*WITHOUT_CHOICES, ANSWER} else 2
    if (is_cut := (counts.sum(1) < fewest) | (np.diff(counts) > 0).any(1)).any():
        raise UserError(f"Row {rows[is_cut][0]} lacks some choices. Keep or drop an item's lines together.")
    numbers = scores.select_dtypes(["number", "bool"])
    columns = dict(zip(numbers, numbers.to_numpy(float, na_value=np.nan).T, strict=True))
    columns["gold"] = (scores["gold"] == 1).to_numpy(float, na_value=0)
    grid = {name: np.full(counts.shape, np.nan) for name in columns}
    for name, column in columns.items():
        grid[name][places, choices] = column
    if (golds := np.nansum(grid["gold"], 1)).any() and (golds != 1).any():
        raise UserError(f"Row {rows[golds != 1][0]} does not have exactly one gold choice. Give it one.")
    return pd.Index(rows, name="row"), grid


def has_placeholder_answers(scores: pd.DataFrame) -> bool:
    """Return whether these are written answers to an lm-eval task that has no right answers.

    Such a task, as IFEval, gives every item the answer 0. A model's loss on that would mean nothing.
    """
    is_from_lm_eval = scores["matching"].iloc[0].startswith(MATCHING)
    return is_from_lm_eval and all(json.loads(answers) == ["0"] for answers in scores["accepted"].unique())


def first_lines(scores: pd.DataFrame) -> pd.DataFrame:
    return scores.drop_duplicates("row").sort_values("row")


def grade(scores: pd.DataFrame, metric: str = "acc") -> Graded:
    """Return the answers and outcomes in a table of scores.

    If the scores do not allow the metric, as those of a fine-tuned head do not, they go by acc.
    """
    rows, grid = as_grid(scores := checked(scores))
    kind, gold = scores["kind"].iloc[0], np.nanargmax(grid["gold"], -1)
    is_answered = (grid["gold"] == 1).any()
    wants_bits = metric == BITS and is_answered
    metric = metric if ACCURACIES.get(metric) in grid and kind not in (*WITHOUT_CHOICES, ANSWER) else "acc"
    ranking = ranking_of(grid, metric)
    columns, weights, totals = dict[str, Any](), dict[str, NDArray](), dict[str, float]()
    values = bits_per_byte(grid, gold)
    if kind == "text":
        values, weights = text_losses(grid)
    elif kind == "written":
        columns, rates, totals = grade_written(first_lines(scores))
        values = {} if rates and has_placeholder_answers(scores) else values
        values, metric = rates | values, next(iter(rates), BITS)
    elif kind != ANSWER:
        columns, values = (grade_last_word if kind == "greedy" else grade_choices)(grid, metric, gold)
        marks = choice_marks(scores)
        values, totals = values | rates_of(marks), marks.totals
    if "written" in scores:
        columns["written"] = list(map(json.loads, first_lines(scores)["written"]))
    if is_answered and "prediction" in columns:
        columns |= {"gold": gold, "correct": values[metric] == 1}
    columns = dict.fromkeys(ANSWER_COLUMNS, np.full(len(rows), np.nan)) | columns
    as_integers = {
        name: pd.array(np.asarray(columns[name], float), "Int64")
        for name in ("prediction", "gold", "correct")
    }
    answers = pd.DataFrame(columns | as_integers, rows)
    groups = pd.Series(grid["group"][:, 0], rows) if "group" in grid else None
    if "subject" in grid:
        weights = dict.fromkeys(values, subject_weights(pd.Series(grid["subject"][:, 0], rows)))
    measures = {}
    for name, by_item in values.items():
        item_weights = pd.Series(weights[name], rows) if weights else None
        outcomes = Outcomes(name, pd.Series(by_item, rows), groups, weights=item_weights)
        measures[name] = outcomes.on(rows[~np.isnan(by_item)])
    metric = BITS if (wants_bits and BITS in values) or metric not in values else metric
    return Graded(kind, metric, answers, measures if is_answered else {}, grid["score"], ranking, totals)


def answer_items(scorer: Scorer, items: Sequence[Item], metric: str, **options: Any) -> Graded:
    """Score items and grade them. `options` go to `scores_table`."""
    table = scores_table(scorer, items, choices_alone=metric == "acc_pmi", **options)
    return grade(with_marks(table, items) if items[0].writing else table, metric)
