"""A study: the models and tasks that a config names, and which of them each stage takes."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from typing import NamedTuple, TypeVar

from senselens.errors import UserError, suggest
from senselens.finetune.recipes import BUILT_IN
from senselens.models.card import HEAD_FILE
from senselens.models.catalogue import TINY_NEO
from senselens.models.spec import ModelSpec
from senselens.pairs.methods import METHODS
from senselens.tasks.catalogue import FAMILIES
from senselens.tasks.spec import TaskSpec
from senselens.tasks.splits import Part
from senselens.workflow import entries
from senselens.workflow.config import STAGES, Config, Finetune, Grid, ModelEntry, OwnTask, Stage
from senselens.workflow.read_config import refuse

Spec = TypeVar("Spec", ModelSpec, TaskSpec)
TUNED_NAME = re.compile(r"(.+)\+([^+]+)\+(?!seed\d+$)([^+]+)(?:\+seed(0|[1-9]\d*))?")
WITH_TWINS = ("winogrande", "starter-blank")


class Tuning(NamedTuple):
    base: str
    task: str
    recipe: str
    seed: int


class Cell(NamedTuple):
    task: str
    model: str


def register(known: dict[str, Spec], spec: Spec) -> str:
    if known.setdefault(spec.name, spec) != spec:
        raise UserError(f"Two entries have the name '{spec.name}'. Give one of them a `name` of its own.")
    return spec.name


class Study:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.models: dict[str, ModelSpec] = {}
        self.tasks: dict[str, TaskSpec] = {}
        self.tunings: dict[str, Tuning] = {}
        self.own_shots: dict[str, list[int]] = {}
        self.untrainable: list[Cell] = []
        self.faults: list[str] = []
        for index, model in enumerate(config.models):
            with self.checking(f"models[{index}]"):
                name = register(self.models, entries.model_spec(model))
                if isinstance(model, ModelEntry) and model.shots:
                    self.own_shots[name] = model.shots
        for index, task in enumerate(config.tasks):
            with self.checking(f"tasks[{index}]"):
                self.add_tasks(task)
        self.crossed = dict.fromkeys(Cell(*names) for names in product(self.tasks, self.models))
        default = Config()
        self.is_default = (config.models, config.tasks) == (default.models, default.tasks)
        for index, entry in enumerate(config.finetune):
            if config.finetune != default.finetune or self.keeps_default(entry):
                with self.checking(f"finetune[{index}]"):
                    self.add_tunings(entry)
        rebuilt = {Path("results/checkpoints", name).resolve() for name in self.tunings}
        self.faults += [
            f"models: this study can rebuild {spec.source} while it is read. List a copy of that folder."
            for spec in self.models.values()
            if spec.place == "folder" and Path(spec.source).resolve() in rebuilt
        ]
        self.narrowed = {stage: getattr(config, stage) for stage in STAGES if stage != "finetune"}
        whole_default = self.is_default and config.finetune == default.finetune and self.tunings
        if whole_default and config.pruning.models is None and config.pruning.tasks is None:
            self.narrowed["pruning"] = config.pruning.model_copy(update={"models": [TINY_NEO]})
        self.check_sections(check_names=not self.faults)
        if self.faults:
            raise refuse(self.faults)

    @contextmanager
    def checking(self, key: str) -> Iterator[None]:
        try:
            yield
        except UserError as error:
            self.faults.append(f"{key}: {error}")

    def add_tasks(self, entry: str | Grid | OwnTask) -> list[str]:
        if isinstance(entry, str) and entry in self.tasks:
            return [entry]
        return [register(self.tasks, spec) for spec in entries.task_specs(entry, self.config)]

    def keeps_default(self, entry: Finetune) -> bool:
        """The default fine-tunes never bring a model or task into another study."""
        wanted = self.is_default or Cell(str(entry.task[0]), entry.model[0]) in self.crossed
        return wanted and "finetune" in self.config.stages

    def add_base(self, model: str) -> str:
        if self.tuning(model):
            raise UserError(
                f"To train {model} further, copy its folder out of results/, and list that under `models`."
            )
        spec = self.base(model)
        for listed in self.models.values():
            if spec.name not in self.models and listed.source == spec.source and not listed.heads_off:
                raise UserError(f"`models` has {model} under the name '{listed.name}'. Use that name.")
        return register(self.models, spec)

    def add_tunings(self, entry: Finetune) -> None:
        tasks = [name for task in entry.task for name in self.add_tasks(task)]
        bases = [self.add_base(model) for model in entry.model]
        seeds: list[int | None] = [*entry.seeds] if entry.seeds else [None]
        for base, task, recipe, seed in product(bases, tasks, entry.recipe, seeds):
            entries.recipe(recipe, self.config.recipes)
            name = f"{base}+{task}+{recipe}" + ("" if seed is None else f"+seed{seed}")
            if name in self.models:
                raise UserError(f"'{name}' is in `models` too. Give that one a `name` of its own.")
            if self.models[base].heads_off:
                raise UserError(
                    f"{base} has heads switched off, and cannot be fine-tuned. Use the whole model."
                )
            if self.models[base].place == "server":
                self.untrainable.append(Cell(task, base))
            else:
                self.tunings[name] = Tuning(base, task, recipe, self.config.seed if seed is None else seed)

    def check_sections(self, check_names: bool) -> None:
        def require(key: str, names: list[str] | None, known: list[str]) -> None:
            self.faults += [
                f"{key}: the study has no '{name}'. {suggest(name, known)}"
                for name in names or ()
                if name not in known
            ]

        robustness = self.config.robustness
        require("robustness.methods", robustness.methods, list(METHODS))
        for name in self.config.recipes:
            with self.checking("recipes"):
                if name in BUILT_IN:
                    raise UserError(f"'{name}' is built in. Give yours another name, and `base: {name}`.")
                entries.recipe(name, self.config.recipes)
        for index, pairs in enumerate(robustness.pairs):
            with self.checking(f"robustness.pairs[{index}]"):
                earlier = [other.name for other in robustness.pairs[:index] if other.task == pairs.task]
                if entries.checked(pairs.name) in (*METHODS, *earlier):
                    raise UserError(f"The name '{pairs.name}' is taken. Choose another.")
        if check_names:
            if not self.crossed and not self.tunings:
                self.faults.append("models, tasks: the study has no model or no task. Name one of each.")
            tested = list({cell.task for cell in self.cells("robustness")})
            self.faults += [
                f"robustness.pairs: no model is tested on '{pairs.task}'. {suggest(pairs.task, tested)}"
                for pairs in robustness.pairs
                if pairs.task not in tested
            ]
            for stage, section in self.narrowed.items():
                require(f"{stage}.models", section.models, [*self.models, *self.tunings])
                require(
                    f"{stage}.tasks",
                    section.tasks,
                    [name for task in self.tasks for name in self.task_names(task)],
                )

    # Any result path is a target, so these also know names that the config does not give.

    def task(self, name: str) -> TaskSpec:
        return self.tasks.get(name) or entries.task_specs(name, self.config)[0]

    def tuning(self, name: str) -> Tuning | None:
        parts = TUNED_NAME.fullmatch(name)
        if name in self.tunings or name in self.models or not parts or "/" in name:
            return self.tunings.get(name)
        if self.tuning(parts[1]):
            raise UserError(
                f"To train {parts[1]} further, copy its folder out of results/, and list that under `models`."
            )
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
        spec = self.base(model)
        return not self.tuning(model) and not (
            spec.place == "folder" and Path(spec.source, HEAD_FILE).exists()
        )

    def shots(self, cell: Cell) -> list[int]:
        if cell not in self.crossed or not self.takes_shots(cell.model):
            return [0]
        return sorted(set(self.own_shots.get(cell.model, self.config.shots)))

    def part(self, cell: Cell, uses_training: bool = False) -> Part:
        """Where a task's training items come out of its evaluation items, only the rest can be measured."""
        tuning = self.tuning(cell.model)
        uses_training |= tuning is not None and tuning.task == cell.task
        return "heldout" if uses_training and not self.task(cell.task).has_train else "eval"

    def methods(self, task: str) -> list[str]:
        robustness = self.config.robustness
        built_in = [method for method in robustness.methods if method != "twins" or task in WITH_TWINS]
        return [*dict.fromkeys(built_in), *(pairs.name for pairs in robustness.pairs if pairs.task == task)]

    def obstacle(self, stage: Stage, cell: Cell) -> str | None:
        statements = self.task(cell.task).statements
        if stage in ("attention", "pruning", "probing") and self.base(cell.model).place == "server":
            return "a served model does not show its weights"
        if stage == "probing" and not statements:
            return "the task has no reasoning tree"
        if stage == "robustness" and statements == "numbers":
            return "a list of numbers has no words to change"
        if stage == "robustness" and not self.methods(cell.task):
            return "none of the chosen methods applies to the task"
        return None

    def task_names(self, task: str) -> set[str]:
        """What selects a task in a stage's section: its name, and a reasoning task's family."""
        return {task} | ({self.task(task).module} & FAMILIES.keys())

    def chosen(self, stage: Stage) -> list[Cell]:
        tuned = [Cell(t.task, model) for name, t in self.tunings.items() for model in (t.base, name)]
        if stage == "finetune":
            return list(dict.fromkeys(tuned))
        section, order = self.narrowed[stage], list(self.tasks)

        def wanted(cell: Cell) -> bool:
            models, tasks = {cell.model, self.base(cell.model).name}, self.task_names(cell.task)
            return (section.models is None or not models.isdisjoint(section.models)) and (
                section.tasks is None or not tasks.isdisjoint(section.tasks)
            )

        cells = filter(wanted, dict.fromkeys([*self.crossed, *tuned]))
        return sorted(cells, key=lambda cell: order.index(cell.task))

    def cells(self, stage: Stage) -> list[Cell]:
        return [cell for cell in self.chosen(stage) if not self.obstacle(stage, cell)]

    def passed_over(self) -> list[dict[str, str]]:
        found = [
            (stage, *cell, reason)
            for stage in self.config.stages
            for cell in self.chosen(stage)
            if (reason := self.obstacle(stage, cell))
        ]
        found += [("finetune", *cell, "a served model cannot be fine-tuned") for cell in self.untrainable]
        found += [
            ("accuracy", *cell, "a model with a fine-tuned head takes no shots, so it is scored without")
            for cell in self.crossed
            if not self.takes_shots(cell.model) and any(self.own_shots.get(cell.model, self.config.shots))
        ]
        return [dict(zip(("stage", "task", "model", "reason"), line, strict=True)) for line in found]
