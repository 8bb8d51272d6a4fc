"""Reads Inspect's logs through its own library. Only each sample's summary is read, and no transcript."""

import json
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from statistics import fmean
from typing import Any

from senselens.errors import UserError, cause_of, shortened
from senselens.files import digest, sha256
from senselens.grouping import group_by
from senselens.results.logs import (
    LogEntry,
    LoggedItem,
    LoggedTask,
    direction_by_name,
    is_same_figure,
    logged_question,
    mean_differs,
    usable_name,
)
from senselens.results.stored import StoredScores
from senselens.statistics.metrics import pass_at_k

JSON_START = re.compile(rb'\s*\{\s*"version"\s*:\s*\d+\s*,\s*"status"')
MARKS = {"C": 1.0, "I": 0.0, "P": 0.5, "N": 0.0}
WORDS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}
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
    if header.status == "started":
        return f"{path} is not finished. Wait for Inspect, or finish it with: inspect eval-retry {path}"
    if header.status != "success" or getattr(header, "invalidated", False):
        state = "has invalidated samples" if header.status == "success" else f"has the status {header.status}"
        return f"{path} {state}, so its run failed. Finish it with: inspect eval-retry {path}"
    if header.eval.config.log_samples is False:
        return f"{path} has no samples, and a verdict needs each one. Run Inspect without --no-log-samples."
    return (
        ""
        if header.results and header.results.scores
        else f"{path} has no scores. Add them with: inspect score {path}"
    )


def describe(files: Sequence[Path]) -> Iterator[LogEntry]:
    for path in filter(is_log, files):
        with inspect_library(path) as library:
            header = library.read_eval_log(str(path), header_only=True)
        run, failure = header.eval, failure_of(path, header)
        scores = StoredScores(
            usable_name(run.task),
            shots=next((x for key in SHOTS_ARGUMENTS if type(x := run.task_args.get(key)) is int), 0),
            format="inspect",
            path=str(path),
            content_hash=sha256(path),
            metric="acc" if failure else header.results.scores[0].name,
            logged_task=run.task,
        )
        date = run.created.replace(":", "-") + f" {path.stat().st_mtime_ns}"  # which has whole seconds only
        yield LogEntry(
            scores, run.model, (path,), date, failure=failure, may_be_running=header.status == "started"
        )


def number_of(value: Any) -> float | None:
    """Return a score as a number, or None if it is none. A sample that was not scored gives NaN."""
    if isinstance(value, str) and (mark := MARKS.get(value, WORDS.get(value.lower()))) is not None:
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


def question_of(row: int, sample: Any, group_key: str | None) -> LoggedItem:
    messages = [sample.input] if isinstance(sample.input, str) else [x.text for x in sample.input]
    choices, targets = (
        sample.choices or [],
        [sample.target] if isinstance(sample.target, str) else sample.target,
    )
    by_letter = {chr(ord("A") + at): choice for at, choice in enumerate(choices)}
    right = [by_letter.get(target, target) for target in targets]
    # The key holds neither the sample's place nor the order of its choices. Where the summary lacks a part
    # of the input, such as an image, only the id can tell two samples apart.
    has_media = not isinstance(sample.input, str) and any(
        not isinstance(x.content, str) for x in sample.input
    )
    is_partial = has_media or max(map(len, messages), default=0) > LONGEST_WHOLE_INPUT
    key = digest([*messages[-1:], *sorted(choices), *sorted(right), *[str(sample.id)] * is_partial])
    prompt = "\n".join([*messages, *(f"{letter}. {choice}" for letter, choice in by_letter.items())])
    category = sample.metadata.get("category") or sample.metadata.get("subject") or ""
    group = str(sample.metadata.get(group_key, ""))
    item = logged_question(row, key, prompt, [" | ".join(targets)], category=str(category), group=group)
    return LoggedItem(item, prompt_hash=digest([prompt]))


def reduced(values: list[float], reducer: str | None) -> float:
    """Return one item's value over its epochs, or NaN for a reducer that is not known here."""
    if reducer in (None, "mean"):
        return fmean(values)
    if (k := re.fullmatch(r"pass_at_(\d+)", reducer or "")) and len(values) >= int(k[1]):
        return pass_at_k(len(values), values.count(1), int(k[1]))
    return max(values) if reducer == "max" else math.nan


def check_means(path: Path, header: Any, logged: LoggedTask) -> None:
    """Refuse a log whose samples do not give its own means, and note a metric that has none to check."""
    checked, stated = set(), {x.name: x for x in reversed(header.results.scores)}
    for score in header.results.scores:
        samples = [values for item in logged.items if (values := item.values.get(score.name))]
        theirs = next((x.value for name, x in score.metrics.items() if name in ("accuracy", "mean")), None)
        ours = fmean(reduced(values, score.reducer) for values in samples) if samples else math.nan
        is_first_of_its_name = score.scorer == stated[score.name].scorer
        if theirs is not None and not math.isnan(ours) and is_first_of_its_name:
            if not is_same_figure(ours, theirs):
                raise mean_differs(path, score.name, ours, theirs)
            checked.add(score.name)
            logged.directions |= {score.name: "higher"} if "accuracy" in score.metrics else {}
    if unchecked := [name for name in logged.directions if name not in checked]:
        logged.cautions.append(
            f"its log states no mean of {', '.join(unchecked)}, so that could not be checked"
        )


def conditions_of(header: Any) -> dict[str, str]:
    def hashed(settings: Any) -> str:
        return digest([json.dumps(settings, sort_keys=True, default=str)])

    run, generation = header.eval, header.eval.model_generate_config.merge(header.plan.config)
    return {
        "task version": str(run.task_version),
        "task arguments": hashed({key: x for key, x in run.task_args.items() if key not in SHOTS_ARGUMENTS}),
        "solver": hashed([(step.solver, step.params) for step in header.plan.steps]),
        "scorer": hashed([(scorer.name, scorer.options) for scorer in run.scorers or ()]),
        "system prompt": hashed(generation.system_message) if generation.system_message else "none",
        "generation settings": hashed([getattr(generation, key, None) for key in GENERATION_KEYS]),
    }


def read_task(scores: StoredScores) -> LoggedTask:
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
    logged, unreadable, unscored = LoggedTask([], {}, conditions=conditions_of(header)), set(), 0
    by_id = group_by(sorted(samples, key=lambda x: (isinstance(x.id, str), x.id, x.epoch)), lambda x: x.id)
    for row, epochs in enumerate(by_id.values()):
        logged.items.append(item := question_of(row, epochs[0], group_key))
        for sample in epochs:
            numbers = {name: number_of(value) for name, value in values_in(sample).items()}
            unreadable |= {name for name, number in numbers.items() if number is None}
            usable = {name: x for name, x in numbers.items() if x is not None and math.isfinite(x)}
            unscored += not usable
            for name, number in usable.items():
                item.values.setdefault(name, []).append(number)
                logged.directions.setdefault(name, direction_by_name(name))
            answers = (score.answer for score in sample.scores.values()) if usable else ()
            item.answers += [shortened(next(filter(None, answers), ""))] if usable else []
    if unreadable:
        logged.cautions.append(
            f"{', '.join(sorted(unreadable))} is left out, because its values are no numbers"
        )
        logged.directions = {name: x for name, x in logged.directions.items() if name not in unreadable}
        for item in logged.items:
            item.values = {name: values for name, values in item.values.items() if name not in unreadable}
    if unscored:
        logged.cautions.append(
            f"{unscored:,} of its {len(samples):,} samples have no score, and are left out"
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
