"""A study: the models and tasks that a config names, and which of them each stage takes."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from senselens.errors import UserError, suggest
from senselens.models.folders import ANSWERS_THROUGH_HEAD, BLEND_FILE, HEAD_FILE, matching
from senselens.models.series import candidates
from senselens.models.sizes import estimate_billions
from senselens.models.spec import ModelSpec
from senselens.paths import FINE_TUNED_MODEL, FINE_TUNED_NAME, ITEMS, MODEL
from senselens.study import entries
from senselens.study.config import Config, Grid, ModelEntry, StageSettings
from senselens.study.config_errors import config_error
from senselens.study.resources import Work
from senselens.study.stage import Stage
from senselens.tasks.catalogue import FAMILIES, FORMATS, READERS, SUITES, find_task, in_format
from senselens.tasks.lm_eval_tasks import LmEvalTask
from senselens.tasks.questions.entry import OwnTask
from senselens.tasks.spec import Size, TaskSpec

Spec = TypeVar("Spec", ModelSpec, TaskSpec)
TRAIN_A_COPY = "To train {} further, copy its folder out of results/, and list that under `models`."
LEAST_BILLIONS = 0.0003  # about the size of tiny-neo


class Tuning(NamedTuple):
    """How a fine-tuned model is made."""

    base: str
    task: str
    recipe: str
    seed: int
    also_on: tuple[str, ...] = ()  # the other tasks that it is measured on


class Cell(NamedTuple):
    """One model on one task."""

    task: str
    model: str


def register(known: dict[str, Spec], spec: Spec) -> str:
    if known.setdefault(spec.name, spec) != spec:
        raise UserError(f"Two entries have the name '{spec.name}'. Give one of them a `name` of its own.")
    return spec.name


def has_head(spec: ModelSpec) -> bool:
    return spec.place == "folder" and bool(matching(Path(spec.source), [HEAD_FILE, BLEND_FILE]))


class Study:
    def __init__(self, config: Config, stages: Sequence[Stage]) -> None:
        self.config, self.stages = config, {stage.name: stage for stage in stages}
        self.sections: dict[str, Any] = {key: getattr(config, key) for x in stages for key in x.config_keys}
        self.models: dict[str, ModelSpec] = {}
        self.tasks: dict[str, TaskSpec] = {}
        self.tunings: dict[str, Tuning] = {}
        self.own_shots: dict[str, list[int]] = {}
        self.remarks: list[tuple[str, Cell, str]] = []  # a stage, and what it passes over and why
        self.errors: list[str] = []
        self.notices: list[str] = []  # for the terminal
        for index, model in enumerate(config.models):
            with self.checking(f"models[{index}]"):
                self.add_models(model)
        for index, task in enumerate(config.tasks):
            with self.checking(f"tasks[{index}]"):
                self.add_tasks(task)
        # Every listed model on every listed task. Fine-tuning may add models and tasks besides.
        self.grid = dict.fromkeys(Cell(*names) for names in product(self.tasks, self.models))
        for stage in stages:
            stage.prepare(self)
        if not self.errors:  # or else a name may be unknown only because its entry has an error
            self.check_selections()
        if self.errors:
            raise config_error(self.errors)

    @contextmanager
    def checking(self, key: str) -> Iterator[None]:
        """Collects an error under its config key, so that all errors are reported together."""
        try:
            yield
        except UserError as error:
            self.errors.append(f"{key}: {error}")

    def require(self, key: str, names: Iterable[str] | None, known: Sequence[str]) -> None:
        unknown = (name for name in names or () if name not in known)
        self.errors += [f"{key}: the study has no '{name}'. {suggest(name, known)}" for name in unknown]

    def check_selections(self) -> None:
        if not self.grid and not self.tunings:
            self.errors.append("models, tasks: the study has no model or no task. Name one of each.")
        tasks = [name for task in self.tasks for name in self.task_names(task)]
        for key, section in self.sections.items():
            if isinstance(section, StageSettings):
                self.require(f"{key}.models", section.models, [*self.models, *self.series, *self.tunings])
                self.require(f"{key}.tasks", section.tasks, tasks)

    def is_default(self, *keys: str) -> bool:
        fields = type(self.config).model_fields
        return all(getattr(self.config, key) == fields[key].default for key in keys)

    def add_models(self, entry: str | ModelEntry) -> None:
        specs, unready = entries.model_specs(entry)
        for spec in specs:
            register(self.models, spec)
            if isinstance(entry, ModelEntry) and entry.shots:
                self.own_shots[spec.name] = entry.shots
            if spec.place == "folder" and not spec.series and (saved := candidates(spec.source)):
                self.notices.append(
                    f"{spec.source} holds a model, so its {len(saved)} checkpoints are not scored. To score "
                    f"them, give the path {spec.source}/*."
                )
        with_head = dict.fromkeys(spec.series or spec.name for spec in specs if has_head(spec))
        self.notices += [f"{name} {ANSWERS_THROUGH_HEAD}" for name in with_head]
        self.remarks += [("models", Cell("", name), reason) for name, reason in unready.items()]
        self.notices += [f"{name} is passed over: {reason}." for name, reason in unready.items()]

    @property
    def series(self) -> dict[str, str]:
        """The name of each series, and of its last checkpoint."""
        return {spec.series: name for name, spec in self.models.items() if spec.series}

    def add_tasks(self, entry: str | Grid | OwnTask | LmEvalTask) -> list[str]:
        if isinstance(entry, str) and (entry in self.tasks or entry.rpartition("-")[2] in FORMATS):
            return [register(self.tasks, self.task(entry))]
        return [register(self.tasks, spec) for spec in entries.task_specs(entry, self.config)]

    # Any result path is a target, so these also know names that the config does not give.

    def task(self, name: str) -> TaskSpec:
        plain, _, ending = name.rpartition("-")
        if name not in self.tasks and plain in self.tasks and ending in FORMATS:
            return in_format(self.tasks[plain], ending)
        return self.tasks.get(name) or find_task(name, self.config.data_dir, self.config.seed)

    def tuning(self, name: str) -> Tuning | None:
        parts = FINE_TUNED_NAME.fullmatch(name)
        if name in self.tunings or name in self.models or not parts or "/" in name:
            return self.tunings.get(name)
        if self.tuning(parts[1]):
            raise UserError(TRAIN_A_COPY.format(parts[1]))
        return Tuning(parts[1], parts[2], parts[3], int(parts[4] or self.config.seed))

    def base(self, name: str) -> ModelSpec:
        """The model itself or, if the workflow fine-tunes it, the one that it starts from."""
        if tuning := self.tuning(name):
            return self.base(tuning.base)
        if name in self.models:
            return self.models[name]
        found = entries.model_spec(name)
        listed = self.models.get(found.name)
        return listed if listed and listed.source == found.source else found

    def takes_shots(self, model: str) -> bool:
        return not self.tuning(model) and not has_head(self.base(model))

    # The files and the size of a job.

    def model_file(self, model: str) -> str:
        if self.tuning(model):
            return FINE_TUNED_MODEL.format(model=model)
        return MODEL.format(model=self.base(model).name)

    def measured_items(self, task: str, model: str, uses_training: bool = False) -> str:
        """If a task has no training file, whatever uses its training half is measured on the other half."""
        tuning = self.tuning(model)
        uses_training |= tuning is not None and self.task(tuning.task).source == self.task(task).source
        is_halved = uses_training and not self.task(task).has_train
        return ITEMS.format(task=task, part="heldout" if is_halved else "eval")

    def size(self, task: str) -> Size:
        return READERS[self.task(task).reader].size(self.task(task))

    def item_count(self, task: str, most: int | None = None) -> int:
        """About how many evaluation items a job gets."""
        return min(filter(None, (self.size(task).eval_items, self.config.limit, self.config.sample, most)))

    def work(self, model: str, task: str | None, items: float, bytes_per_parameter: float = 4) -> Work:
        spec = self.base(model)
        billions = 0 if spec.place == "server" else max(LEAST_BILLIONS, estimate_billions(spec))
        return Work(billions, items * (self.size(task).tokens if task else 100), bytes_per_parameter)

    # What each stage takes.

    def task_names(self, task: str) -> set[str]:
        """What selects a task in a stage's section: its name, its suites, and a reasoning task's family."""
        suites = {suite for suite, tasks in SUITES.items() if task in tasks and suite not in self.tasks}
        return {task} | suites | ({self.task(task).reader} & FAMILIES.keys())

    def fine_tuned_cells(self) -> list[Cell]:
        """Each fine-tuned model and its base, on the task that it is trained on."""
        cells = (Cell(t.task, model) for name, t in self.tunings.items() for model in (t.base, name))
        return list(dict.fromkeys(cells))

    def selected(self, stage: str) -> list[Cell]:
        if select := self.stages[stage].select:
            return select(self)
        section, order = self.sections[stage], list(self.tasks)

        def wanted(cell: Cell) -> bool:
            base = self.base(cell.model)
            models, tasks = {cell.model, base.name, base.series}, self.task_names(cell.task)
            return (section.models is None or not models.isdisjoint(section.models)) and (
                section.tasks is None or not tasks.isdisjoint(section.tasks)
            )

        cells = filter(wanted, dict.fromkeys([*self.grid, *self.fine_tuned_cells()]))
        return sorted(cells, key=lambda cell: order.index(cell.task))

    def cells(self, stage: str) -> list[Cell]:
        return [x for x in self.selected(stage) if not self.stages[stage].unsupported_reason(self, x)]

    def files(self, stage: str, pattern: str, **wildcards: object) -> list[str]:
        """`pattern` filled in with each task and model that the stage takes."""
        paths = (pattern.format(**cell._asdict(), **wildcards) for cell in self.cells(stage))
        return list(dict.fromkeys(paths))

    def bases(self, stage: str) -> dict[str, str]:
        """For each fine-tuned model that the stage takes, the model that it started from."""
        return {model: self.tunings[model].base for _, model in self.cells(stage) if model in self.tunings}

    def passed_over(self) -> list[dict[str, str]]:
        found = [
            (stage, cell, reason)
            for stage in self.config.stages
            for cell in self.selected(stage)
            if (reason := self.stages[stage].unsupported_reason(self, cell))
        ]
        lines = [*found, *self.remarks]
        return [{"stage": stage, **cell._asdict(), "reason": reason} for stage, cell, reason in lines]


def needs_weights(study: Study, cell: Cell) -> str | None:
    """The `unsupported_reason` of a stage that looks inside a model."""
    return "a served model does not show its weights" if study.base(cell.model).place == "server" else None
