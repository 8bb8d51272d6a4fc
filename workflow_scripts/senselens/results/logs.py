"""What a reader makes of another tool's log: first its models and tasks, and later each item's values."""

import math
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from senselens.errors import UserError, shortened
from senselens.files import digest
from senselens.items import Item, Kind
from senselens.results.stored import StoredScores
from senselens.statistics.metrics import Direction

LONGEST_NAME = 50  # bytes
VALUES_OF_WORDS = {"true": 1.0, "yes": 1.0, "pass": 1.0, "correct": 1.0}
VALUES_OF_WORDS |= {"false": 0.0, "no": 0.0, "fail": 0.0, "incorrect": 0.0}
# The metrics whose direction is known by their name alone.
HIGHER = re.compile(
    r"acc(uracy)?(_norm|_pmi|_bytes)?|exact(_match)?|em|f1|match|(is_)?correct|pass(ed|@\d+)?|(re)?solved|success"
)
LOWER = re.compile(r"loss|nll|cross_entropy|(\w+_)?perplexity|bits_per_byte|wer|cer|brier_score")


@dataclass(frozen=True)
class LogEntry:
    """One model on one task, as far as a log's header tells."""

    scores: StoredScores
    model: str  # its name in the log
    files: tuple[Path, ...]
    date: str = ""  # in a form that sorts
    step: int | None = None  # if the log itself states it
    tokens: int | None = None
    tool_folder: str = ""  # the name of the folder that the tool itself makes for this model
    failure: str = ""  # a message that says why it cannot be read
    may_be_running: bool = False  # whether that failure may pass, because the tool is still at work


class ChoiceScore(NamedTuple):
    """What a log says of one choice."""

    log_probability: float
    is_greedy: bool
    size: int  # of the scored text, in bytes


@dataclass
class LoggedItem:
    """One question in a log, with the model's values and answers."""

    item: Item  # without its shots, and with a `log_key`
    values: dict[str, list[float]] = field(default_factory=dict)  # by metric, one for each sample
    weights: dict[str, float] = field(default_factory=dict)  # by metric, if the items do not count equally
    answers: list[str] = field(default_factory=list)  # what the model wrote in each sample, shortened
    prompt_hash: str | None = None  # of all that the model was given
    target_hash: str | None = None  # of the answer that counted as right
    choices: list[ChoiceScore] = field(default_factory=list)
    built_in_item: Item | None = None  # the same question, as a built-in task reads it


@dataclass
class LoggedTask:
    """One model's results on one task, as read from a log."""

    items: list[LoggedItem]
    directions: dict[str, Direction]  # of each metric that has values
    totals: dict[str, float] = field(default_factory=dict)  # the log's figures that are no mean over items
    # What else decides the results, such as {"task version": "1.0"}. A verdict says where two sides differ.
    conditions: dict[str, str] = field(default_factory=dict)
    cautions: list[str] = field(default_factory=list)
    departures: list[str] = field(default_factory=list)  # why it is not the tool's figure on the whole task
    model: dict[str, Any] = field(default_factory=dict)  # as in the provenance of a scores file
    shot_draw: str | None = None


def usable_name(text: str) -> str:
    """Return a name from a log in a form that can name a file. For example, "evals/gsm8k" gives "gsm8k"."""
    name = re.sub(r"[\\{}<>\x00-\x1f]", "_", text.strip("/ ").rpartition("/")[2]).strip(". ") or "unnamed"
    if len(name.encode()) <= LONGEST_NAME:
        return name
    return f"{name.encode()[: LONGEST_NAME - 7].decode(errors='ignore')}-{digest([text])[:6]}"


def direction_by_name(metric: str) -> Direction:
    """Return which values of a metric are better, as far as its name tells."""
    name = metric.lower()
    return "higher" if HIGHER.fullmatch(name) else "lower" if LOWER.fullmatch(name) else "unknown"


def logged_question(
    row: int, key: str, prompt: str, options: list[str], gold: int = 0, kind: Kind = "written", **more: Any
) -> Item:
    """Return an item that can be shown and paired, but not asked. A written one has its right answer."""
    shown = tuple(map(shortened, options))
    return Item(row, "{prompt}", {"prompt": shortened(prompt)}, shown, gold, kind, log_key=key, **more)


def is_same_figure(ours: float, theirs: float) -> bool:
    return math.isclose(ours, theirs, rel_tol=1e-5, abs_tol=1e-7)


def mean_differs(path: Path, metric: str, ours: float, theirs: float) -> UserError:
    """Return the error for a log whose items do not give the figure that it states."""
    return UserError(
        f"{path}: its items give {metric} {ours:.6g}, but the log states {theirs:.6g}. It was cut off or "
        "edited, or its parts come from different runs. Copy it again, or run the evaluation again."
    )
