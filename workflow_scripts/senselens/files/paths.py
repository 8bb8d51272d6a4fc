"""The result paths that several stages use. A stage's own paths are in its `plan.py`."""

import re
from functools import cache
from pathlib import Path

from senselens.errors import UserError

ITEMS = "results/items/{task}/{part}.jsonl"
MODEL = "results/models/{model}.json"
SCORES = "results/scores/{task}/{model}/k{shots}.csv"
STEP_SCORES = "results/steps/{task}/{model}.csv"  # of the steps that `keep_every` saved
PAIRS = "results/pairs/{task}/{method}.jsonl"
PAIR_ANSWERS = "results/robustness/{task}/{model}.csv"
FLAGGED = "results/audit/{task}.csv"
EXPLANATIONS = "results/explanations/{task}/{model}"  # a folder, with a page for each of a few rows
HISTORY = "results/history"
CHECKPOINT = "results/checkpoints/{model}"
FINE_TUNED_MODEL = "results/fine-tuned/{model}.json"  # as MODEL, for a checkpoint that the workflow trained
TABLE = "results/tables/{name}.csv"
VERDICTS = "results/verdicts/{stage}.json"  # typed, for the report. Only the tables are public.
FIGURES = "results/figures/{stage}"
REPORT = "results/report.html"
VIEWER = "results/attention.html"
SUMMARY = "results/summary.txt"
SUMMARY_JSON = "results/summary.json"
EXPORTS = "results/exports"
OUTDATED = "results/outdated"


@cache
def path_regex(pattern: str) -> re.Pattern[str]:
    """Return a regex for the part of a path after `results/`, with a group for each wildcard."""
    return re.compile(re.sub(r"\\\{(\w+)\\\}", r"(?P<\1>[^/]+)", re.escape(pattern.removeprefix("results/"))))


def fits_pattern(pattern: str, path: Path) -> re.Match[str] | None:
    return path_regex(pattern).fullmatch("/".join(path.parts[-pattern.count("/") :]))


def wildcards_of(pattern: str, path: Path) -> dict[str, str]:
    """Return the names that a result's path has in place of a pattern's wildcards.

    For example, ITEMS and results/items/piqa/eval.jsonl give {"task": "piqa", "part": "eval"}.
    """
    if not (match := fits_pattern(pattern, path)):
        raise UserError(f"{path} is not named like {pattern}. Give a result from its usual place.")
    return match.groupdict()
