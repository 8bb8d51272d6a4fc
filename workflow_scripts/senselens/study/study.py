"""A study: the models and tasks that a config names, and which of them each stage takes."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from senselens.errors import UserError, same_faults, suggest
from senselens.files.paths import FINE_TUNED_MODEL, ITEMS, MODEL, SCORES, STEP_SCORES
from senselens.models.folders import HEAD_FILE, matching
from senselens.models.sizes import estimate_billions
from senselens.models.spec import ModelSpec, PrecisionSetting
from senselens.models.training_run import TrainingFolder
from senselens.results.manifest import Setting, StoredCase
from senselens.results.stored import NOT_STORED, StoredModel, StoredScores
from senselens.results.subjects import Checkpoint, FineTune, SeedGroup, Subject
from senselens.statistics.metrics import BITS
from senselens.study import entries
from senselens.study.config import Config
from senselens.study.recipes import Recipe, find_recipe
from senselens.study.resources import Work
from senselens.tasks.catalogue import (
    FAMILIES,
    FORMATS,
    READERS,
    SUITES,
    find_task,
    in_format,
    protocol_of,
    usual_metric,
)
from senselens.tasks.spec import Size, TaskSpec
from senselens.tasks.splits import measured_part

TRAIN_A_COPY = "To train {} further, copy its folder out of results/, and list that under `models`."
LEAST_BILLIONS = 0.0003  # about the size of tiny-neo


class Tuning(NamedTuple):
    """The base model, task, recipe and seed from which a fine-tune is made."""

    base: str
    task: str
    recipe: str
    seed: int
    also_on: tuple[str, ...] = ()  # the other tasks that it is measured on
    listed_base: str = ""  # the base as the config names it, which for a run is not its last checkpoint
    has_seed_in_name: bool = False

    @property
    def group_name(self) -> str:
        return f"{self.listed_base}+{self.task}+{self.recipe}"

    @property
    def name(self) -> str:
        return self.group_name + self.seed_ending

    @property
    def seed_ending(self) -> str:
        return f"+seed{self.seed}" if self.has_seed_in_name else ""

    def as_fine_tune(self, of_group: bool = False) -> FineTune:
        ending = "" if of_group else self.seed_ending
        return FineTune(self.base, self.task, f"{self.listed_base} + {self.recipe}{ending}")


def tuning_in_target(name: str, default_seed: int) -> Tuning | None:
    """Return the fine-tune that a target asks for by the name base+task+recipe, or base+task+recipe+seed3."""
    *parts, ending = name.split("+")
    seed = ending.removeprefix("seed")
    has_seed = ending != seed and seed.isdecimal() and seed == str(int(seed))
    parts += [] if has_seed else [ending]
    if len(parts) < 3 or not all(parts) or "/" in name:
        return None
    base, (task, recipe) = "+".join(parts[:-2]), parts[-2:]
    return Tuning(base, task, recipe, int(seed) if has_seed else default_seed, (), base, has_seed)


class Case(NamedTuple):
    """One model on one task."""

    task: str
    model: str


def unknown_names(key: str, names: Iterable[str] | None, known: Sequence[str]) -> Iterator[str]:
    """Yield a config error for each of a key's names that the study does not have."""
    for name in names or ():
        if name not in known:
            yield f"{key}: the study has no '{name}'. {suggest(name, known)}"


def has_head(spec: ModelSpec) -> bool:
    """Return whether a model's folder has a fine-tuned head that picks the choice."""
    return spec.place == "folder" and bool(matching(Path(spec.source), [HEAD_FILE]))


class CaseChooser(Protocol):
    """What a study asks of each stage. `Stage` in stage.py has these methods."""

    def is_chosen(self, study: "Study") -> bool: ...

    def cases(self, study: "Study") -> list[Case]: ...

    def skipped(self, study: "Study") -> Iterator[tuple[Case, str]]: ...


@dataclass(frozen=True)
class Study:
    """All that a config names: its models, tasks, fine-tunes and stages.

    `build_study` makes one, and nothing changes it afterwards.
    """

    config: Config
    stages: Mapping[str, CaseChooser]  # all of them. `chosen_stages` has those that a bare run builds.
    models: Mapping[str, ModelSpec]
    tasks: Mapping[str, TaskSpec]
    tunings: Mapping[str, Tuning]
    grid: Mapping[Case, list[int]]  # each listed model on each listed task, with its numbers of shots
    checkpoints: Mapping[str, Checkpoint]  # of the models that belong to a training run
    folders: Sequence[TrainingFolder]
    notices: Sequence[str]  # on how the config's folders were read
    # By the name of an entry with `runs`, or of a fine-tune with several seeds: its runs or models.
    seeds: Mapping[str, list[str]]
    settings: Mapping[str, dict[str, Setting]]  # the labels of each model, run or seed group, by its name
    stored: Mapping[str, StoredModel]  # by name, the scores of the models in folders of results
    result_files: Sequence[Path]  # that those folders had when the study was planned

    @property
    def sections(self) -> dict[str, Any]:
        """Return the config's values by their keys, among them each stage's section."""
        return vars(self.config)

    @property
    def takes_stored_tasks(self) -> bool:
        """Return whether it takes its tasks from its folders of results, because the config lists none."""
        return bool(self.stored) and "tasks" not in self.config.model_fields_set

    @property
    def chosen_stages(self) -> list[str]:
        return [name for name, stage in self.stages.items() if stage.is_chosen(self)]

    @cached_property
    def series(self) -> dict[str, str]:
        """Return the name of each training run's last checkpoint, by the name of the run."""
        return {spec.series: name for name, spec in self.models.items() if spec.series}

    # Any result path is a target, so these also know names that the config does not give.

    def task(self, name: str) -> TaskSpec:
        """Return a listed task, another format of one such as `piqa-letters`, or a built-in task."""
        plain, _, ending = name.rpartition("-")
        if name not in self.tasks and plain in self.tasks and ending in FORMATS:
            return in_format(self.tasks[plain], ending)
        return self.tasks.get(name) or find_task(name, self.config.data_dir, self.config.seed)

    def tuning(self, name: str) -> Tuning | None:
        """Return how a model is fine-tuned, if it is. A name that the config gives is never taken apart."""
        if name in self.tunings or name in self.models or name in self.series:
            return self.tunings.get(name)
        tuning = tuning_in_target(name, self.config.seed)
        if tuning and self.tuning(tuning.base):
            raise UserError(TRAIN_A_COPY.format(tuning.base))
        return tuning

    @cached_property
    def group_names(self) -> dict[str, str]:
        """Return the name of the seed group of each run or model that is a seed."""
        # A group gives way to a single fine-tune of the same name. The fine-tuning stage still has its mean.
        return {
            seed: group for group, seeds in self.seeds.items() if group not in self.tunings for seed in seeds
        }

    def seed_group(self, name: str) -> SeedGroup:
        tuning = self.tunings.get(self.seeds[name][0])
        return SeedGroup(name, tuning.as_fine_tune(of_group=True) if tuning else None)

    def subject(self, name: str) -> Subject:
        """Return all that the results need to know of a model."""
        tuning, checkpoint = self.tuning(name), self.checkpoints.get(name)
        group = self.group_names.get(checkpoint.run.name if checkpoint else name)
        return Subject(
            name,
            checkpoint,
            fine_tune=tuning.as_fine_tune() if tuning else None,
            seed_group=self.seed_group(group) if group else None,
            is_untrained=not tuning and self.base(name).place == "built-in",
        )

    def base(self, name: str) -> ModelSpec:
        """Return the model itself or, if the workflow fine-tunes it, the one that it starts from."""
        if tuning := self.tuning(name):
            return self.base(tuning.base)
        if name in self.models or name in self.series:
            return self.models.get(name) or self.models[self.series[name]]
        named = entries.model_spec(name)
        listed = self.models.get(named.name)
        return listed if listed and listed.source == named.source else named

    def headline(self, task: str) -> str:
        """Return the metric that the accuracy stage goes by."""
        chosen, spec = self.config.accuracy.metric, self.task(task)
        if isinstance(chosen, dict):
            return chosen.get(task) or usual_metric(spec)
        return BITS if chosen == BITS else protocol_of(spec).metric or chosen or usual_metric(spec)

    def named_metrics(self) -> dict[str | None, str]:
        """Return the headline metrics that the config names, by their task, or by None for all tasks."""
        chosen = self.config.accuracy.metric
        by_task: dict[Any, Any] = chosen if isinstance(chosen, dict) else {None: chosen}
        return {task: metric for task, metric in by_task.items() if metric}

    def metric(self, task: str) -> str:
        """Return the metric that decides the answers in every stage. Bits per byte decide none."""
        return usual_metric(self.task(task)) if self.headline(task) == BITS else self.headline(task)

    def is_bits_only(self, task: str) -> bool:
        """Return whether only the right answers are scored. The tables on fine-tuning need all choices."""
        is_tuned = any(task in (tuning.task, *tuning.also_on) for tuning in self.tunings.values())
        return self.headline(task) == BITS and not is_tuned

    def precision(self, model: str) -> PrecisionSetting:
        """Return the precision that the config asks for. workflow/precisions.py decides what `auto` is.

        A server or a loader has its own precision, so the setting must not make its results stale.
        """
        spec = self.base(model)
        return "float32" if spec.why_no_network else spec.precision or self.config.precision

    def recipe(self, name: str) -> Recipe:
        return find_recipe(name, self.config.recipes)

    def priority(self, model: str) -> float:
        """Return the priority of a model's scoring jobs, from 0 to 1.

        The oldest checkpoint is scored first, because the trainer deletes it first.
        """
        if model not in self.checkpoints or self.models[model].place == "deleted":
            return 0
        return 1 / (2 + self.checkpoints[model].position)

    def takes_shots(self, task: str, model: str) -> bool:
        """Return whether a model can be given shots. One that was fine-tuned to pick the choice cannot."""
        spec = self.base(model)
        return not self.tuning(model) and not has_head(spec) and task not in (spec.own_tasks or ())

    def shots(self, case: Case) -> list[int]:
        """Return the numbers of shots with which a model is scored on a task."""
        return self.grid.get(case, [0]) if self.takes_shots(*case) else [0]

    # The files and the size of a job.

    def model_file(self, model: str) -> str:
        """Return the path of the result that says where a model's weights lie."""
        if self.tuning(model):
            return FINE_TUNED_MODEL.format(model=model)
        return MODEL.format(model=self.base(model).name)

    def measured_items(self, task: str, model: str, uses_training: bool = False) -> str:
        """Return the path of the items that a model is measured on, without shots.

        If a task has no training file, whatever uses its training half is measured on the other half.
        """
        tuning = self.tuning(model)
        uses_training |= tuning is not None and self.task(tuning.task).source == self.task(task).source
        is_halved = uses_training and not self.task(task).has_train
        return ITEMS.format(task=task, part="heldout" if is_halved else "eval")

    def asked_items(self, task: str, model: str, shots: int) -> str:
        """Return the path of the items that a model is scored on, each with its shots."""
        if not shots:
            return self.measured_items(task, model)
        part = measured_part(self.task(task), shots, self.config.shot_draw)
        is_halved = part == "heldout" or self.measured_items(task, model).endswith("heldout.jsonl")
        return ITEMS.format(task=task, part=f"{'heldout' if is_halved else 'eval'}-k{shots}")

    def size(self, task: str) -> Size:
        return READERS[self.task(task).reader].size(self.task(task))

    def sample(self, task: str) -> int | None:
        """Return the size of a task's sample. A user's own text has its own setting, or is scored whole."""
        spec = self.task(task)
        is_users_text = spec.reader == "text" or (spec.reader, spec.kind) == ("stored", "text")
        return spec.sample if is_users_text else self.config.sample

    def item_count(self, task: str, most: int | None = None) -> int:
        """Return about how many evaluation items a job gets."""
        return min(filter(None, (self.size(task).eval_items, self.config.limit, self.sample(task), most)))

    def work(self, model: str, task: str | None, items: float, extra_bytes: float = 0) -> Work:
        """Return the size of a job that runs the model on so many items. See `Work` for `extra_bytes`."""
        spec = self.base(model)
        billions = 0 if spec.place in ("server", "deleted") else max(LEAST_BILLIONS, estimate_billions(spec))
        return Work(billions, items * (self.size(task).tokens if task else 100), extra_bytes, models=(model,))

    # What each stage takes.

    def model_names(self, model: str) -> set[str | None]:
        """Return the names that select a model in a stage's section.

        These are its own name, and those of its base, its training run and its seed group.
        """
        base = self.base(model)
        names = {model, base.name, base.series}
        return names | {group for group, seeds in self.seeds.items() if not names.isdisjoint(seeds)}

    def task_names(self, task: str) -> set[str]:
        """Return the names that select a task in a stage's section: its own, its suites' and its family's."""
        suites = {suite for suite, tasks in SUITES.items() if task in tasks and suite not in self.tasks}
        return {task} | suites | ({self.task(task).reader} & FAMILIES.keys())

    def fine_tuned_cases(self) -> list[Case]:
        """Return each fine-tuned model and its base, on the task that it is trained on."""
        cases = (
            Case(tuning.task, model) for name, tuning in self.tunings.items() for model in (tuning.base, name)
        )
        return list(dict.fromkeys(cases))

    def cases(self, stage: str) -> list[Case]:
        """Return each model and task that the stage of this name works on."""
        return self.stages[stage].cases(self)

    def files(self, stage: str, pattern: str, **wildcards: object) -> list[str]:
        """Return `pattern` filled in with each task and model that the stage takes."""
        paths = (pattern.format(**case._asdict(), **wildcards) for case in self.cases(stage))
        return list(dict.fromkeys(paths))

    def kept_steps_files(self, stage: str) -> list[str]:
        """Return the scores of the steps that `keep_every` saves, for the fine-tunes that the stage takes."""
        with_kept_steps = {
            Case(tuning.task, name)
            for name, tuning in self.tunings.items()
            if self.recipe(tuning.recipe).keep_every
        }
        return [STEP_SCORES.format(**case._asdict()) for case in self.cases(stage) if case in with_kept_steps]

    def judged_scores_files(self) -> list[str]:
        """Return the scores files that the study's verdicts are made from."""
        cases = [case for case in self.cases("accuracy") if case.model not in self.stored]
        scores = [
            SCORES.format(**case._asdict(), shots=shots) for case in cases for shots in self.shots(case)
        ]
        return scores + self.kept_steps_files("accuracy")

    def stored_cases(self) -> Iterator[StoredCase]:
        """Yield where the scores lie that the study's verdicts take from folders of results."""
        for task, model in (case for case in self.cases("accuracy") if case.model in self.stored):
            by_shots = {
                on_task.shots: on_task for on_task in self.stored[model].scores if on_task.task == task
            }
            for shots in self.shots(Case(task, model)):
                scores = by_shots.get(shots) or StoredScores(
                    task=task, shots=shots, missing_because=NOT_STORED
                )
                # A log's items are found without their shots.
                yield StoredCase(
                    model, scores, self.asked_items(task, model, shots if scores.items_path else 0)
                )

    def unready(self) -> dict[str, list[str]]:
        """Return each reason why checkpoints cannot be scored, with the folders that it applies to."""
        return same_faults(
            {path: reason for folder in self.folders for path, reason in folder.unready.items()}
        )

    def skipped(self) -> list[dict[str, str]]:
        """Return the lines of the report's table of what was skipped, each with its reason."""
        lines = [("models", Case("", "; ".join(paths)), reason) for reason, paths in self.unready().items()]
        for stage in self.config.stages:
            lines += ((stage, case, reason) for case, reason in self.stages[stage].skipped(self))
        return [{"stage": stage, **case._asdict(), "reason": reason} for stage, case, reason in lines]


def needs_weights(study: Study, case: Case) -> str | None:
    """Return why a model's weights cannot be seen, or None if they can.

    This is the `unsupported_reason` of a stage that looks inside a model.
    """
    return study.base(case.model).why_no_network
