"""Reads Inspect's logs through its own library. Only each sample's summary is read, and no transcript."""

import json
import math
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from statistics import fmean
from typing import Any

from senselens.errors import UserError, cause_of, shortened
from senselens.files import digest, sha256
from senselens.grouping import group_by
from senselens.results.logs import (
    VALUES_OF_WORDS,
    LogEntry,
    LoggedItem,
    LoggedTask,
    direction_by_name,
    is_same_figure,
    logged_question,
    mean_differs,
    usable_name,
)
from senselens.results.stored import ABSENT, StoredScores
from senselens.statistics.metrics import Direction, pass_at_k

JSON_START = re.compile(rb'\s*\{\s*"version"\s*:\s*\d+\s*,\s*"status"')
MARKS = {"C": 1.0, "I": 0.0, "P": 0.5, "N": 0.0}
SHOTS_ARGUMENTS = ("fewshot", "few_shot", "num_fewshot", "n_shot", "shots")
GENERATION_KEYS = ("temperature", "top_p", "top_k", "max_tokens", "reasoning_effort", "reasoning_tokens")
LONGEST_WHOLE_INPUT = 5000  # characters. A summary has only the beginning of a longer one.


def is_log(path: Path) -> bool:
    if path.suffix != ".json":
        return path.suffix == ".eval"
    with path.open("rb") as stream:
        return bool(JSON_START.match(stream.read(200)))


@contextmanager
def inspect_library(path: Path) -> Iterator[Any]:
    """Yield the module `inspect_ai.log`, and turn its errors on this file into a message."""
    if not find_spec("inspect_ai"):
        raise UserError(f"{path} is a log of Inspect, and reading it needs a package: pip install inspect-ai")
    from inspect_ai import log

    try:
        yield log
    except Exception as error:  # of zipfile, JSON or pydantic
        raise UserError(
            f"{path} is cut off or damaged ({shortened(cause_of(error), 200)}). Copy it again, or move it "
            "away."
        ) from None


def failure_of(path: Path, header: Any) -> str:
    """Return why a log cannot be used, with the mend, or "" if it can."""
    if header.status == "started":
        return f"{path} is not finished. Wait for Inspect, or finish it with: inspect eval-retry {path}"
    if header.status != "success" or getattr(header, "invalidated", False):
        state = "has invalidated samples" if header.status == "success" else f"has the status {header.status}"
        return f"{path} {state}, so its run failed. Finish it with: inspect eval-retry {path}"
    if header.eval.config.log_samples is False:
        return f"{path} has no samples, and a verdict needs each one. Run Inspect without --no-log-samples."
    if not (header.results and header.results.scores):
        return f"{path} has no scores. Add them with: inspect score {path}"
    return ""


def describe(files: Sequence[Path]) -> Iterator[LogEntry]:
    """Yield an entry for each of Inspect's logs among these files."""
    for path in filter(is_log, files):
        with inspect_library(path) as library:
            header = library.read_eval_log(str(path), header_only=True)
        run, failure = header.eval, failure_of(path, header)
        stated_shots = (run.task_args.get(key) for key in SHOTS_ARGUMENTS)
        scores = StoredScores(
            usable_name(run.task),
            shots=next((count for count in stated_shots if type(count) is int), 0),
            format="inspect",
            path=str(path),
            content_hash=sha256(path),
            metric="acc" if failure else header.results.scores[0].name,
            logged_task=run.task,
        )
        # The log's own date has only whole seconds.
        date = run.created.replace(":", "-") + f" {path.stat().st_mtime_ns}"
        yield LogEntry(
            scores, run.model, (path,), date, failure=failure, may_be_running=header.status == "started"
        )


def number_of(value: Any) -> float | None:
    """Return a score as a number, or None if it is none. A sample that was not scored gives NaN."""
    if isinstance(value, str) and (mark := MARKS.get(value, VALUES_OF_WORDS.get(value.lower()))) is not None:
        return mark
    with suppress(TypeError, ValueError):
        return math.nan if value is None else float(value)
    return None


def values_in(sample: Any) -> dict[str, Any]:
    """Return a sample's scores by name. Each key of a dict is a score of its own, as in Inspect's results."""
    values: dict[str, Any] = {}
    for scorer, score in (sample.scores or {}).items():
        for key, value in score.value.items() if isinstance(score.value, dict) else [(scorer, score.value)]:
            values[f"{scorer}/{key}" if key in values else key] = value
    return values


def find_directions(samples: Sequence[Any]) -> tuple[dict[str, Direction], list[str]]:
    """Return the direction of each score, and the names of those whose values are no numbers.

    Inspect states no direction, and reports even a share of jailbreaks as an accuracy. But its marks say
    correct or incorrect.
    """
    named_values = (pair for sample in samples for pair in values_in(sample).items())
    by_name = group_by(named_values, lambda pair: pair[0])
    directions, unreadable = dict[str, Direction](), []
    for name, pairs in by_name.items():
        if any(number_of(value) is None for _, value in pairs):
            unreadable.append(name)
        else:
            has_marks = any(value in MARKS for _, value in pairs)
            directions[name] = "higher" if has_marks else direction_by_name(name)
    return directions, unreadable


def messages_of(sample: Any) -> list[str]:
    return [sample.input] if isinstance(sample.input, str) else [message.text for message in sample.input]


def targets_of(sample: Any) -> list[str]:
    return [sample.target] if isinstance(sample.target, str) else sample.target


def choices_by_letter(sample: Any) -> dict[str, str]:
    return {chr(ord("A") + at): choice for at, choice in enumerate(sample.choices or ())}


def keys_of(sample: Any) -> list[str]:
    """Return three keys of a sample: of its last message, of all its messages, and of those with its id.

    The first two depend neither on its place nor on the order of its choices. If the summary lacks a part of
    the input, such as an image, only the id can tell two samples apart.
    """
    messages, choices = messages_of(sample), choices_by_letter(sample)
    answers = [
        *sorted(choices.values()),
        *sorted(choices.get(target, target) for target in targets_of(sample)),
    ]
    has_media = not isinstance(sample.input, str) and any(
        not isinstance(message.content, str) for message in sample.input
    )
    if has_media or max(map(len, messages), default=0) > LONGEST_WHOLE_INPUT:
        answers.append(str(sample.id))
    return [digest([*texts, *answers]) for texts in (messages[-1:], messages, [*messages, str(sample.id)])]


def distinct_keys(samples: Sequence[Any]) -> list[str]:
    """Return for each sample the first of its keys that no other has. An agent's inputs may all be equal."""
    keys = list(map(keys_of, samples))
    counts = Counter(key for sample_keys in keys for key in set(sample_keys))
    return [next((key for key in sample_keys if counts[key] == 1), sample_keys[-1]) for sample_keys in keys]


def logged_item(row: int, key: str, sample: Any, group_key: str | None) -> LoggedItem:
    """Return a sample's question, without its values."""
    choices = (f"{letter}. {choice}" for letter, choice in choices_by_letter(sample).items())
    prompt, target = "\n".join([*messages_of(sample), *choices]), " | ".join(targets_of(sample))
    category = str(sample.metadata.get("category") or sample.metadata.get("subject") or "")
    group = str(sample.metadata.get(group_key, ""))
    item = logged_question(row, key, prompt, [target], category=category, group=group)
    return LoggedItem(item, prompt_hash=digest([prompt]))


def reduce_epochs(values: list[float], reducer: str | None) -> float:
    """Return one item's value over its epochs, or NaN for a reducer that is not known here."""
    if reducer in (None, "mean"):
        return fmean(values)
    if (k := re.fullmatch(r"pass_at_(\d+)", reducer or "")) and len(values) >= int(k[1]):
        return pass_at_k(len(values), values.count(1), int(k[1]))
    return max(values) if reducer == "max" else math.nan


def check_means(path: Path, header: Any, logged: LoggedTask) -> None:
    """Refuse a log whose samples do not give its own figures, and note a metric that has none to check."""
    # If two scorers have a key of the same name, the first keeps that name.
    first_scorers = {score.name: score.scorer for score in reversed(header.results.scores)}
    checked = set()
    for score in header.results.scores:
        if score.scorer != first_scorers[score.name]:
            continue
        samples = [values for item in logged.items if (values := item.values.get(score.name))]
        theirs = next(
            (metric.value for name, metric in score.metrics.items() if name in ("accuracy", "mean")), None
        )
        ours = fmean(reduce_epochs(values, score.reducer) for values in samples) if samples else math.nan
        if theirs is not None and not math.isnan(ours):
            if not is_same_figure(ours, theirs):
                raise mean_differs(path, score.name, ours, theirs)
            checked.add(score.name)
    if unchecked := [name for name in logged.directions if name not in checked]:
        logged.cautions.append(f"its log states no mean of {', '.join(unchecked)}, so that was not checked")
    reducers = {score.reducer or "mean" for score in header.results.scores}
    if "mean" not in reducers and (header.eval.config.epochs or 1) > 1:
        logged.cautions.append(f"its figure is the mean over epochs, but Inspect used {min(reducers)}")


def conditions_of(header: Any) -> dict[str, str]:
    """Return the settings that decide a log's results, so that a verdict can say where two logs differ."""

    def hashed(settings: Any) -> str:
        return digest([json.dumps(settings, sort_keys=True, default=str)])

    run, generation = header.eval, header.eval.model_generate_config.merge(header.plan.config)
    return {
        "task version": str(run.task_version),
        "task arguments": hashed(
            {key: value for key, value in run.task_args.items() if key not in SHOTS_ARGUMENTS}
        ),
        "solver": hashed([(step.solver, step.params) for step in header.plan.steps]),
        "scorer": hashed([(scorer.name, scorer.options) for scorer in run.scorers or ()]),
        "system prompt": hashed(generation.system_message) if generation.system_message else ABSENT,
        "generation settings": hashed([getattr(generation, key, None) for key in GENERATION_KEYS]),
    }


def add_epoch(item: LoggedItem, sample: Any, metrics: Collection[str]) -> None:
    """Add to an item the values and the answer of one of its epochs. A missing value is left out."""
    numbers = {name: number_of(value) for name, value in values_in(sample).items() if name in metrics}
    usable = {
        name: number for name, number in numbers.items() if number is not None and math.isfinite(number)
    }
    for name, number in usable.items():
        item.values.setdefault(name, []).append(number)
    if usable:
        answers = (score.answer for score in sample.scores.values())
        item.answers.append(shortened(next(filter(None, answers), "")))


def read_task(scores: StoredScores) -> LoggedTask:
    """Return the items and values of one log, checked against the figures that it states."""
    with inspect_library(path := Path(scores.path)) as library:
        header = library.read_eval_log(str(path), header_only=True)
        samples = library.read_eval_log_sample_summaries(str(path))
    if len(samples) < header.results.completed_samples or not samples:
        raise UserError(
            f"{path} has {len(samples):,} samples, and states {header.results.completed_samples:,}. It was "
            "cut off or edited. Copy it again, or run Inspect without --no-log-samples."
        )
    metrics = (metric for score in header.results.scores for metric in score.metrics.values())
    group_key = next(filter(None, (metric.params.get("cluster") for metric in metrics)), None)
    logged = LoggedTask([], {}, conditions=conditions_of(header))
    in_order = sorted(samples, key=lambda sample: (isinstance(sample.id, str), sample.id, sample.epoch))
    by_id = group_by(in_order, lambda sample: sample.id)
    keys = distinct_keys([epochs[0] for epochs in by_id.values()])
    directions, unreadable = find_directions(samples)
    for row, (key, epochs) in enumerate(zip(keys, by_id.values(), strict=True)):
        logged.items.append(item := logged_item(row, key, epochs[0], group_key))
        for sample in epochs:
            add_epoch(item, sample, directions)
    logged.directions = directions
    if unreadable:
        logged.cautions.append(f"{', '.join(unreadable)} is left out, because its values are not numbers")
    for name in directions:
        if unscored := len(samples) - sum(len(item.values.get(name, ())) for item in logged.items):
            logged.cautions.append(
                f"{unscored:,} of its {len(samples):,} samples have no {name}, and are left out"
            )
    check_means(path, header, logged)
    if len(by_id) < (header.eval.dataset.samples or 0):
        logged.departures.append(
            f"only {len(by_id):,} of the {header.eval.dataset.samples:,} items were scored"
        )
    logged.model = {
        "source": header.eval.model,
        "path": f"Inspect {header.eval.packages.get('inspect_ai', '')}",
    }
    return logged
