"""Each stage's tables as people read them: in the page, in the exports and at the end of a run."""

from collections.abc import Iterable, Iterator
from typing import Any

import pandas as pd

from senselens.attention.archive import HEAD_SCORES
from senselens.reporting.analysis_findings import PROBE_NOISE, halfway, top_head
from senselens.reporting.exports import Table
from senselens.reporting.results import Results
from senselens.reporting.verdicts import real_or_noise, standings
from senselens.reporting.wording import (
    ANSWERS,
    BASELINES,
    direction,
    estimate,
    hundredths,
    interval,
    number,
    p_value,
    series_name,
    whole,
)

RATES = "Rates are percentages, with 95% intervals in brackets."
HELD_OUT = (
    " An n with * counts the held-out half of the items: the task has no training file, so the other half "
    "served for training."
)


def table(
    name: str, title: str, reading: str, lines: Iterable[dict[str, str]], numbers: range, folded: bool = False
) -> Iterator[Table]:
    """Nothing, if there are no lines."""
    if found := list(lines):
        reading += HELD_OUT if any(line.get("n", "").endswith("*") for line in found) else ""
        yield Table(name, title, reading, list(found[0]), [list(x.values()) for x in found], numbers, folded)


def names(line: Any) -> dict[str, str]:
    found = {"Task": line.task, "Model": series_name(line.task, line.model)}
    return found | ({"Shots": whole(line.shots)} if hasattr(line, "shots") else {})


def size(results: Results, line: Any, stage: str = "scoring") -> str:
    return whole(line.n) + ("*" if results.is_held_out(line, stage) else "")


def accuracy(results: Results) -> Iterator[Table]:
    runs, found = list(results.runs.itertuples()), standings(results.tables["baselines"])
    yield from table(
        "accuracy",
        "Accuracy against chance",
        f"{RATES} The verdict comes from exact tests against chance and each baseline, with Holm's "
        "correction over a task's results. A name with + is a model and the recipe that fine-tuned it.",
        (
            names(run)
            | {
                "n": size(results, run),
                "Accuracy": interval(run.acc, run.low, run.high),
                "Chance": hundredths(run.chance),
                "Verdict": found[run.task, run.model, run.shots].verdict,
            }
            for run in runs
        ),
        range(2, 6),
    )
    yield from table(
        "baselines",
        "Other metrics, and the no-reasoning baselines",
        "Rates are percentages. acc takes the most probable choice, acc_norm the most probable per "
        "character, and acc_pmi the one that the question raises most. The baselines always take the "
        "commonest label, the shortest choice or the longest, or show the model the choices alone.",
        (
            names(run)
            | {"n": size(results, run)}
            | {metric: hundredths(getattr(run, metric)) for metric in ("acc", "acc_norm", "acc_pmi")}
            | {"Cross-entropy": number(run.cross_entropy)}
            | {name.replace("_", " ").capitalize(): hundredths(getattr(run, name)) for name in BASELINES}
            for run in runs
        ),
        range(2, 12),
    )
    compared = results.comparisons
    yield from table(
        "comparisons",
        "Differences between models",
        "A's accuracy less B's, in points, on the items that both answered. p is from McNemar's exact test, "
        "with Holm's correction over a task's comparisons; the 95% interval is not corrected.",
        (
            {
                "Task": line.task,
                "Model A": series_name(line.task, line.model_a),
                "Model B": series_name(line.task, line.model_b),
                "Shots": whole(line.shots),
                "n": whole(line.n),
                "Difference": interval(line.difference, line.low, line.high, "+.1f"),
                "p": p_value(line.p_holm),
                "Verdict": real_or_noise(line),
            }
            for line in compared.itertuples()
        ),
        range(3, 7),
        folded=len(compared) > 20,
    )


def tuning_verdict(run: Any) -> str:
    verdicts = {1: "real gain", -1: "real loss", 0: "may be noise"}
    verdict = "no answers" if pd.isna(run.accuracy) else verdicts[direction(run)]
    return f"{verdict}; at chance" if run.at_chance else verdict


def finetune(results: Results) -> Iterator[Table]:
    yield from table(
        "finetune",
        "Accuracy before and after fine-tuning",
        f"{RATES} The base model is zero-shot, on the same items. p is from McNemar's exact test, with "
        "Holm's correction over a task's runs. A run at chance did no better than guessing on its held-out "
        "training items.",
        (
            names(run)
            | {
                "n": size(results, run),
                "Base": hundredths(run.base_accuracy),
                "Fine-tuned": interval(run.accuracy, run.low, run.high),
                "Change": estimate(run, "difference", "+.1f"),
                "p": p_value(run.p_holm),
                "Cross-entropy": f"{number(run.base_cross_entropy)} to {number(run.cross_entropy)}",
                "Verdict": tuning_verdict(run),
            }
            for run in results.tables["finetune"].itertuples()
        ),
        range(2, 8),
    )
    yield from table(
        "seeds",
        "Fine-tuning over seeds",
        "Accuracy in percent: the mean over seeds, its standard deviation, and the lowest and highest.",
        (
            {"Task": line.task, "Base": line.base, "Recipe": line.recipe, "Seeds": whole(line.seeds)}
            | {"Mean": hundredths(line.accuracy), "SD": hundredths(line.accuracy_sd)}
            | {"Lowest": hundredths(line.accuracy_min), "Highest": hundredths(line.accuracy_max)}
            for line in results.tables["seeds"].dropna(subset="accuracy_sd").itertuples()
        ),
        range(3, 8),
    )


def beside_alone(line: Any, rate: str) -> str:
    found = estimate(line, rate, ".0f")
    alone = number(getattr(line, f"alone_{rate}"), ".0f", 100)
    return found if pd.isna(getattr(line, rate)) else f"{found} ({alone})"


def robustness(results: Results) -> Iterator[Table]:
    rates = results.tables["robustness"]
    advice = {
        "same": "High is good, but a model that ignores the question is perfectly consistent too.",
        "flipped": "A model that follows the edit changes its choice, so a high Same choice is bad.",
        "unknown": "No right answer is known after the edit, so this shows only whether the model reacts.",
    }
    for answer, happens in ANSWERS.items():
        counted = (
            {"Both right": "both_correct", "Kept if right": "kept_if_correct"} if answer != "unknown" else {}
        )
        counted["Same choice"] = "same_answer"
        yield from table(
            f"robustness_{answer}",
            f"Robustness where the answer {'is unknown' if answer == 'unknown' else happens}",
            f"{RATES} In parentheses is what the model gets from the choices alone. {advice[answer]} "
            "Right before counts pairs. Probability is the mean change, in points, for the right choice"
            + (" before the edit." if answer == "unknown" else "."),
            (
                names(line)
                | {"Method": line.method, "n": whole(line.n)}
                | {"Right before": whole(round(line.accuracy_before * line.n, 0))}
                | {title: beside_alone(line, rate) for title, rate in counted.items()}
                | {"Probability": estimate(line, "probability_change", "+.0f")}
                for line in rates[rates["answer"] == answer].itertuples()
            ),
            range(3, 6 + len(counted)),
        )
    yield from table(
        "pairs",
        "Pairs",
        "Coverage is the percentage of the items tried that gave a valid pair. With low coverage, the "
        "pairs are a special part of the task.",
        (
            {"Task": line.task, "Method": line.method, "Tried": whole(line.tried)}
            | {"Pairs": whole(line.pairs), "Coverage": hundredths(line.coverage)}
            for line in results.tables["pairs"].itertuples()
        ),
        range(2, 5),
    )


def attention(results: Results) -> Iterator[Table]:
    yield from table(
        "heads",
        "The highest-scoring head of each kind",
        "Each cell is layer.head, counting from 0, and the share of that head's attention that goes to the "
        "place named. Induction is the token after an earlier copy of the current one. A low score means "
        "that the model has no such head.",
        (
            {"Model": model} | {x.replace("_", " ").capitalize(): top_head(heads, x) for x in HEAD_SCORES}
            for model, heads in results.tables["heads"].groupby("model", sort=False)
        ),
        range(1, 6),
    )


def pruning(results: Results) -> Iterator[Table]:
    yield from table(
        "pruning",
        "Accuracy with heads switched off",
        f"{RATES} Each order is shown at the point nearest to half of the heads. The random order is a mean "
        "over its seeds. Orders are chosen on other items than those that measure them.",
        (
            names(line)
            | {
                "Order": line.order,
                "n": size(results, line, "pruning"),
                "All heads": hundredths(points.loc[points["fraction"] == 0, "accuracy"].mean()),
                "Heads off": f"{line.fraction:.0%}",
                "Accuracy": interval(line.accuracy, line.low, line.high),
                "Cross-entropy": number(line.cross_entropy),
            }
            for _, points in results.tables["pruning"].groupby(["task", "model"], sort=False)
            for line in halfway(points).itertuples()
        ),
        range(3, 8),
    )


def probing(results: Results) -> Iterator[Table]:
    yield from table(
        "probing",
        "Probe scores",
        f"{RATES} s_p1 is how well attention tells useful statements from the rest, and s_p2 their height "
        "in the reasoning tree: 0 is as with random weights, and 1 is perfect. The findings count a score "
        f"whose interval lies above {PROBE_NOISE}, as random weights differ too. The two controls see only "
        "position and length. Lost is the fall in accuracy when a useless statement is negated.",
        (
            names(line)
            | {"n": size(results, line, "probing"), "Accuracy": estimate(line, "accuracy")}
            | {score: estimate(line, score, ".2f", 1) for score in ("s_p1", "s_p2")}
            | {"Controls": f"{number(line.s_p1_control)}, {number(line.s_p2_control)}"}
            | {"Lost": estimate(line, "accuracy_lost")}
            for line in results.tables["probing"].itertuples()
        ),
        range(2, 9),
    )
