"""The public functions: load a task, load a model, score, summarise and compare."""

import inspect
import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral
from pathlib import Path
from typing import Any, TypeVar, get_args

import numpy as np
import pandas as pd
from pydantic import BaseModel, ValidationError

from senselens.errors import UserError, suggest, warn, whole_number
from senselens.items import Item
from senselens.models.fetch import fetch
from senselens.models.folders import BLEND_ELSEWHERE
from senselens.models.precision import precision_here
from senselens.models.resolved import ResolvedModel
from senselens.models.spec import ModelSpec, PrecisionSetting
from senselens.models.trained_on import refuse_trained
from senselens.results.manifest import DEFAULT_MARGIN, Margins
from senselens.scoring.cautions import cautions
from senselens.scoring.compare_tables import compare_tables, question_hashes
from senselens.scoring.graders import ACCURACIES, grade
from senselens.scoring.lm_eval_marks import with_marks
from senselens.scoring.lost_text import warn_if_no_bits
from senselens.scoring.opening import open_scorer
from senselens.scoring.scorer import Scorer, local_scorer
from senselens.scoring.scores_file import scores_table, what_to_ask
from senselens.statistics.estimate import estimates
from senselens.statistics.metrics import BITS
from senselens.study.config import AccuracySettings, ModelEntry, WithWindow
from senselens.study.config_errors import describe
from senselens.study.entries import model_spec, with_settings
from senselens.study.own_task import with_own_tasks
from senselens.tasks.catalogue import FORMATS, at_revision, find_task, in_format, usual_metric
from senselens.tasks.held_out import TextTask
from senselens.tasks.lm_eval_tasks import LmEvalTask
from senselens.tasks.questions.entry import OwnTask
from senselens.tasks.spec import ShotDraw, TaskSpec
from senselens.tasks.splits import items_provenance, load_part, measured_part

__all__ = ["UserError", "compare", "load_model", "load_task", "score", "summarise"]
Place = str | os.PathLike[str]
AnySection = TypeVar("AnySection", bound=BaseModel)


@dataclass(frozen=True)
class Task:
    """Evaluation items, each with its shots. Pass it to `score`; its fields are not public."""

    spec: TaskSpec
    source: str
    left_out: dict[str, int]
    items: list[Item] = field(repr=False)
    shots: int
    departures: tuple[str, ...]  # why its figure cannot be set beside a published one
    provenance: dict[str, Any] = field(repr=False)


@dataclass(frozen=True)
class Model:
    """A model that is ready to score. Pass it to `score`; its fields are not public."""

    resolved: ResolvedModel
    scorer: Scorer = field(repr=False)


def check_choice(setting: str, value: str, allowed: tuple[str, ...]) -> None:
    """Refuse a value that is not one of those allowed, and suggest the nearest."""
    if not isinstance(value, str) or value not in allowed:
        raise UserError(f"There is no {setting} '{value}'. {suggest(str(value), allowed)}")


def check_type(name: str, value: Any, kind: Any, wanted: str) -> None:
    if not isinstance(value, kind):
        raise UserError(f"`{name}` is of the type {type(value).__name__}. Give {wanted}.")


def task_spec(task: Any, data_dir: Place | None, seed: int, settings: dict[str, Any]) -> TaskSpec:
    """Return the task that the arguments of `load_task` name."""
    if window_settings := {key: settings.pop(key) for key in WithWindow.model_fields if key in settings}:
        return replace(
            task_spec(task, data_dir, seed, settings), **dict(checked(WithWindow, window_settings))
        )
    if "text" in settings:
        return checked(TextTask, {"name": "text"} | settings).spec()
    if "lm_eval" in settings:
        return checked(LmEvalTask, settings).spec()
    if isinstance(task, list) and not task:
        raise UserError("The list has no questions. Add some.")
    name = os.fspath(task) if isinstance(task, str | os.PathLike) else ""
    if name and not Path(name).suffix and "dataset" not in settings:
        spec = find_task(name, None if data_dir is None else os.fspath(data_dir), seed)
        if "revision" in settings:
            spec = at_revision(spec, str(settings.pop("revision")))
        if unfit := sorted(settings.keys() - {"format"}):
            if unfit[0] not in OwnTask.model_fields:
                keywords = [*inspect.signature(load_task).parameters, "format", "revision"]
                raise UserError(f"load_task has no argument `{unfit[0]}`. {suggest(unfit[0], keywords)}")
            raise UserError(f"`{unfit[0]}` is for a file of questions. Leave it out for {name}.")
        check_choice("format", settings.get("format", FORMATS[0]), FORMATS)
        return in_format(spec, settings["format"]) if settings else spec
    entry = {"name": Path(name).stem or "questions"} | ({} if task is None else {"eval": task}) | settings
    return checked(OwnTask, entry).spec(seed)


def load_task(
    task: Any = None,
    *,
    data_dir: Place | None = None,
    limit: int | None = None,
    sample: int | None = None,
    shots: int | None = None,
    shot_draw: ShotDraw = "per-item",
    seed: int = 0,
    **settings: Any,
) -> Task:
    """Load a built-in task by its name, files of questions, or a list of dicts with one question each.

    The arguments mean what they do in a config, and `settings` are the keys of a task's entry there.
    Without `shots`, a task has its usual number: its suite's in CORE and OLMES, five on gsm8k, and else none.
    """
    check_type("task", task, str | os.PathLike | list | tuple | None, "a name, a path or a list")
    check_type("data_dir", data_dir, str | os.PathLike | None, "a folder's path")
    seed = whole_number("seed", seed, least=None)
    limit, sample, shots = (
        None if value is None else whole_number(name, value, least)
        for name, value, least in (("limit", limit, 1), ("sample", sample, 1), ("shots", shots, 0))
    )
    check_choice("shot_draw", shot_draw, get_args(ShotDraw))
    settings = {key: value for key, value in settings.items() if value is not None}
    spec = task_spec(task, data_dir, seed, settings)
    shots = max(spec.shots, default=0) if shots is None or spec.kind == "text" else shots
    part = measured_part(spec, shots, shot_draw)
    split = load_part(spec, part, limit, sample, seed, shots, shot_draw)
    on_half = "; only the held-out half, because the other half gives the shots" if part == "heldout" else ""
    provenance = items_provenance(spec, split, part, shots, shot_draw, limit=limit, sample=sample, seed=seed)
    return Task(
        spec, split.source + on_half, split.left_out, split.items, shots, split.departures, provenance
    )


def checked(section: type[AnySection], settings: dict[str, Any]) -> AnySection:
    """Return keyword arguments as a section of a config, or raise the errors that a config would get."""

    def as_in_yaml(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(as_in_yaml, value))
        return os.fspath(value) if isinstance(value, os.PathLike) else value

    try:
        return section.model_validate({key: as_in_yaml(value) for key, value in settings.items()})
    except ValidationError as error:
        raise UserError("\n".join(describe(error, section))) from None


def resolve_model(model: Place | None, settings: dict[str, Any]) -> ResolvedModel:
    """Find the model's files, and download them if they are on the hub."""
    entry = checked(ModelEntry, settings | ({} if model is None else {"id": model}))
    spec = model_spec(entry.model_copy(update={"name": entry.name or "model"}))
    return fetch(replace(spec, name=entry.name or Path(spec.source).name.lower() or spec.name))


def load_model(
    model: Any = None,
    *,
    precision: PrecisionSetting = "auto",
    window: int | None = None,
    bos: int | None = None,
    **settings: Any,
) -> Model:
    """Return a model by its catalogue name, hub id or path, or for a network in memory. Pass it to `score`.

    `settings` are the keys of a model's entry in a config, such as `chat=True`.

    A network in memory is a model of transformers, or any torch module or function from token ids
    [row, token] to logits. It needs its `tokenizer`, which may be any object with `encode` and `decode`, and
    is scored where it is and in its own precision. `window` is the most tokens that it reads at once, and
    `bos` the token that starts a document. For example, for nanoGPT:

        load_model(lambda ids: net(ids, ids)[0], tokenizer=tiktoken.get_encoding("gpt2"), window=1024)
    """
    check_choice("precision", precision, get_args(PrecisionSetting))
    if settings.keys() & {"shots", "revisions", "runs"}:
        raise UserError(
            "`shots`, `runs` and `revisions` are for a config. Give one model here, and `load_task` shots."
        )
    if model is not None and not isinstance(model, str | os.PathLike):
        return load_network(model, precision, window, bos, settings)
    if window is not None or bos is not None:
        raise UserError(
            "`window` and `bos` are for a network in memory. For text, `load_task` takes `window`."
        )
    if not isinstance(settings.get("tokenizer") or "", str | os.PathLike):
        raise UserError("For a model that is not in memory, give `tokenizer` as a name or a folder.")
    resolved = resolve_model(model, settings)
    return Model(resolved, open_scorer(resolved, precision_here(resolved, precision)))


def load_network(
    network: Any, precision: PrecisionSetting, window: int | None, bos: int | None, settings: dict[str, Any]
) -> Model:
    """Return a model for a network that is already in memory. See `load_model`."""
    from senselens.scoring.in_memory import scorer_in_memory

    is_named = isinstance(settings.get("tokenizer"), str | os.PathLike)
    tokenizer = None if is_named else settings.pop("tokenizer", None)
    if unfit := sorted(settings.keys() & {"id", "path", "revision", "url", "key_variable", "base", "loader"}):
        raise UserError(f"`{unfit[0]}` does not apply to a network in memory. Remove it.")
    spec = with_settings(ModelSpec("the network", "memory", "The network"), checked(ModelEntry, settings))
    scorer = scorer_in_memory(network, tokenizer, spec, window, bos)
    model = scorer.engine.model
    if precision not in ("auto", "float32", model.precision):
        raise UserError(f"The network is in {model.precision}, and is not changed. Remove `precision`.")
    return Model(model.resolved, scorer)


def current_scorer(model: Model) -> Scorer:
    """Return the model's scorer, after checking a model that may have changed since it was loaded."""
    if model.resolved.place == "memory":
        from senselens.scoring.in_memory import checked_again

        return checked_again(model.scorer)
    if model.resolved.place == "server":
        return open_scorer(replace(model.resolved, fingerprint=model.scorer.engine.client.fingerprint()))
    return model.scorer


def scorer_for(model: Model, scorer: Scorer, task: Task) -> Scorer:
    """Return the scorer that answers this task. A fine-tune's blend serves only its own task."""
    refuse_trained(model.resolved, task.items)
    if with_own_tasks(model.resolved, [task.spec]).is_own(task.spec.name):
        return scorer
    warn(f"{model.resolved.name} {BLEND_ELSEWHERE.format(task.spec.name)}")
    return local_scorer(replace(scorer.engine.model, blend=None))


def score(model: Model, task: Task, *, choices_alone: bool = False, generate: bool = True) -> pd.DataFrame:
    """Score a model on a task, and return one line per choice, as in a scores file.

    `choices_alone` also scores each choice without its question, which that baseline and acc_pmi need.
    Without `generate`, the model writes nothing, and a task of written answers gives only bits per byte.
    """
    if not (isinstance(model, Model) and isinstance(task, Task)):
        raise UserError("`score` takes what `load_model` and `load_task` return, in that order.")
    check_type("choices_alone", choices_alone, Integral | np.bool_, "True or False")
    scorer, metric = scorer_for(model, current_scorer(model), task), usual_metric(task.spec)
    table = scores_table(
        scorer,
        task.items,
        choices_alone or metric == "acc_pmi",
        "scoring",
        asked=what_to_ask(task.items, generate),
    )
    table = with_marks(table, task.items).assign(headline=metric)
    table.attrs |= {"task": task.spec.name, "questions": question_hashes(task.items)}
    warn_if_no_bits(table, model.resolved.name, task.spec.name)
    for caution in cautions(grade(table, metric), task.items, table, task.shots):
        warn(f"{model.resolved.name} on {task.spec.name}: {caution}.")
    return table


def summarise(scores: pd.DataFrame, *, metric: str = "acc") -> pd.DataFrame:
    """Return one line per metric and baseline: `metric, value, low, high, n`, with 95% intervals.

    The baseline `choices_alone` picks its answers by `metric`.
    """
    check_type("scores", scores, pd.DataFrame, "the table that `score` returns")
    check_choice("metric", metric, tuple(ACCURACIES))
    graded = grade(scores, metric)
    by_metric = estimates(graded.measures, graded.totals, len(graded.answers))
    return pd.DataFrame(
        [(name, *estimate) for name, estimate in by_metric.items()],
        columns=["metric", "value", "low", "high", "n"],
    )


def listed_tables(name: str, side: Any) -> list[pd.DataFrame]:
    """Return one side of a comparison as a list of tables, with one for each seed."""
    tables = list(side) if isinstance(side, list | tuple) else [side]
    if not tables:
        raise UserError(f"`{name}` is an empty list. Give a table for each seed.")
    for place, table in enumerate(tables):
        label = name if table is side else f"{name}[{place}]"
        check_type(
            label, table, pd.DataFrame, "the table that `score` returns, or a list with one for each seed"
        )
    return tables


def compare(
    scores: pd.DataFrame | Sequence[pd.DataFrame],
    reference: pd.DataFrame | Sequence[pd.DataFrame],
    *,
    metric: str | None = None,
    margin: float = DEFAULT_MARGIN,
    margin_bits: float = DEFAULT_MARGIN,
) -> pd.DataFrame:
    """Return the verdict on `scores` against `reference`, as the lines that changes.csv would have.

    Each side is a table from `score`, or a list with one table for each seed. The first line goes by the
    task's headline metric, unless `metric` names another. The second is in bits per byte. For example,
    `compare(new, old).verdict[0]` is "better", "worse", "same" or "unclear".
    """
    if metric is not None:
        check_choice("metric", metric, (*ACCURACIES, BITS))
    settings = checked(AccuracySettings, {"margin": margin, "margin_bits": margin_bits})
    sides = listed_tables("scores", scores), listed_tables("reference", reference)
    return compare_tables(*sides, metric, Margins(settings.margin, settings.margin_bits))
