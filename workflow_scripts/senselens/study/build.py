"""From a checked config to a study. All errors in the config's names are reported together."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any, TypeVar

from senselens.errors import UserError
from senselens.files import user_path
from senselens.files.paths import CHECKPOINT
from senselens.models.ownership import Histories
from senselens.models.spec import ModelSpec
from senselens.models.training_run import TrainingFolder
from senselens.results.manifest import Setting
from senselens.results.stored import StoredModel
from senselens.results.subjects import Checkpoint
from senselens.study import entries
from senselens.study.config import Config, FinetuneEntry, ModelEntry, StageSettings
from senselens.study.config_errors import config_error
from senselens.study.manifest import tasks_of_the_average
from senselens.study.own_task import with_own_tasks
from senselens.study.recipes import BUILT_IN
from senselens.study.seeds import runs_of
from senselens.study.stage import Stage
from senselens.study.stored_tasks import notices_on_tasks, stored_tasks, under_listed_names
from senselens.study.study import TRAIN_A_COPY, Case, Study, Tuning, unknown_names
from senselens.study.task_entries import task_specs
from senselens.tasks.catalogue import FORMATS, SUITES
from senselens.tasks.spec import TaskSpec
from senselens.tasks.splits import measured_part
from senselens.tasks.stored import is_from_a_log

Spec = TypeVar("Spec", ModelSpec, TaskSpec)
HAS_WEIGHTS = "{} is a model, and holds no results. To score it, use `senselens run`."
PARTIAL_AVERAGE = "The average leaves out {}, because some models have no results there."
SAME_NAME = "Two entries have the name '{}'. Give one of them a `name` of its own."


def register(known: dict[str, Spec], spec: Spec) -> str:
    """Add a model or a task under its name, and return that name. Refuse a second one of the same name."""
    if known.setdefault(spec.name, spec) != spec:
        raise UserError(SAME_NAME.format(spec.name))
    return spec.name


class Builder:
    """A study that is being filled in, one entry of the config at a time.

    Later entries may use the names of earlier ones.
    """

    def __init__(self, config: Config, stages: Sequence[Stage], waits: bool) -> None:
        self.models: dict[str, ModelSpec] = {}
        self.tasks: dict[str, TaskSpec] = {}
        self.tunings: dict[str, Tuning] = {}
        self.grid: dict[Case, list[int]] = {}
        self.checkpoints: dict[str, Checkpoint] = {}
        self.folders: list[TrainingFolder] = []
        self.notices: list[str] = []
        self.seeds: dict[str, list[str]] = {}
        self.settings: dict[str, dict[str, Setting]] = {}
        self.stored: dict[str, StoredModel] = {}
        self.result_files: list[Path] = []
        self.errors: list[str] = []
        self.histories = Histories(entries.listed_folders(config.models))
        self.waits = waits
        self.study = Study(
            config,
            stages={stage.name: stage for stage in stages},
            models=self.models,
            tasks=self.tasks,
            tunings=self.tunings,
            grid=self.grid,
            checkpoints=self.checkpoints,
            folders=self.folders,
            notices=self.notices,
            seeds=self.seeds,
            settings=self.settings,
            stored=self.stored,
            result_files=self.result_files,
        )

    @contextmanager
    def checking(self, key: str) -> Iterator[None]:
        """Collect a user's error in this block under its key of the config, and go on."""
        try:
            yield
        except UserError as error:
            if self.waits and isinstance(error, entries.NoCheckpointYet):
                raise
            self.errors.append(f"{key}: {error}")

    def add_models(self, entry: str | ModelEntry, has_begun: bool = False) -> list[str]:
        """Add one entry of `models`, and return the names of its models.

        `has_begun` says that the folder is there, so it may still have no checkpoint.
        """
        if isinstance(entry, ModelEntry) and entry.runs is not None:
            self.settings[str(entry.name)] = entry.settings
            return self.add_seed_group(entry)
        models = entries.models_of(entry, self.waits or has_begun, self.histories)
        if isinstance(entry, ModelEntry):
            name = models.specs[0].series or models.specs[0].name
            self.settings[name] = entry.settings
            if entry.tokens_per_step and not any(
                checkpoint.tokens is not None for checkpoint in models.checkpoints
            ):
                self.notices.append(
                    f"{name} has no checkpoint with a step, so `tokens_per_step` is not used."
                )
        self.checkpoints |= {checkpoint.name: checkpoint for checkpoint in models.checkpoints}
        self.folders += filter(None, [models.folder])
        self.notices += models.notices
        self.stored |= models.stored
        self.result_files += models.result_files
        return [register(self.models, spec) for spec in models.specs]

    def add_seed_group(self, entry: ModelEntry) -> list[str]:
        """Add an entry with `runs`, and return its models. A seed that has no checkpoint yet joins later."""
        runs: dict[str, list[str]] = {}
        for run in runs_of(entry):
            try:
                runs[str(run.name)] = self.add_models(run, bool(run.path and user_path(run.path).is_dir()))
            except entries.NoCheckpointYet as reason:
                self.notices.append(f"{run.name} is left out. {reason}")
        self.notices += (
            f"The seed {gone.last_seen.root} is gone, so {entry.name} is without its scores. To keep them, "
            f"add that path to `runs`. To forget them, move {gone.directory} away."
            for gone in self.histories.gone_from(entry.runs or ())
        )
        for name, models in runs.items():
            run_names = {self.models[model].series or model for model in models}
            if name not in run_names and models[0] in self.stored:
                raise UserError(
                    f"The seed {name} has the logs of several models. Give each seed its own folder."
                )
        if not runs:
            raise entries.NoCheckpointYet(
                f"`runs` finds no finished model or checkpoint in {', '.join(entry.runs or ())}. "
                "Check the pattern. Run again later, or add --watch."
            )
        if self.seeds.setdefault(str(entry.name), list(runs)) != list(runs):
            raise UserError(SAME_NAME.format(entry.name))
        return [model for models in runs.values() for model in models]

    def add_tasks(self, entry: Any) -> list[str]:
        """Add the tasks that a name or an entry stands for, and return their names."""
        is_format = isinstance(entry, str) and entry.rpartition("-")[2] in FORMATS and entry not in SUITES
        if is_format or (isinstance(entry, str) and entry in self.tasks):
            return [register(self.tasks, self.study.task(entry))]
        return [register(self.tasks, spec) for spec in task_specs(entry, self.study.config)]

    @property
    def has_weights(self) -> bool:
        """Return whether the study has a model to ask, and not only results."""
        return bool(self.models.keys() - self.stored.keys() or self.study.config.finetune)

    def add_listed_task(self, entry: Any, from_results: Mapping[str, TaskSpec]) -> None:
        """Add one entry of `tasks`. With no model to ask, a task that the results have is not downloaded."""
        if not isinstance(entry, str):
            self.add_tasks(entry)
            return
        for name in SUITES.get(entry, [entry]) if from_results and not self.has_weights else [entry]:
            if name in from_results and (is_from_a_log(from_results[name]) or not self.has_weights):
                register(self.tasks, from_results[name])
            else:
                self.add_tasks(name)

    def add_listed_tasks(self) -> None:
        """Add the config's tasks. If it lists none, a study of results takes all that they have."""
        from_results = stored_tasks(self.stored.values(), self.study.config, self.has_weights)
        if self.study.takes_stored_tasks:
            self.tasks |= {entries.checked_name(name): spec for name, spec in from_results.items()}
        else:
            for index, entry in enumerate(self.study.config.tasks):
                with self.checking(f"tasks[{index}]"):
                    self.add_listed_task(entry, from_results)
        self.stored |= {name: under_listed_names(model, self.tasks) for name, model in self.stored.items()}
        scores = [on_task for model in self.stored.values() for on_task in model.scores]
        logged_texts = {on_task.task for on_task in scores if on_task.is_log and on_task.is_text}
        for task in logged_texts & self.tasks.keys():
            self.tasks[task] = replace(self.tasks[task], has_whole_documents=True)  # as a log scores them
        self.notices += notices_on_tasks(scores, self.tasks, self.has_weights)

    def shots_on(self, task: str, model: str, study_shots: list[int]) -> list[int]:
        """Return a model's numbers of shots. Stored scores with none of the wanted ones keep their own."""
        wanted = list(self.tasks[task].shots) or study_shots
        if model not in self.stored:
            return wanted
        stored_shots = sorted(on_task.shots for on_task in self.stored[model].scores if on_task.task == task)
        return [shots for shots in wanted if shots in stored_shots] or stored_shots or wanted

    def add_base(self, model: str) -> str:
        """Add a model that a fine-tune starts from, and return its name in the study."""
        if model in self.seeds and self.seeds[model][0] not in self.tunings:
            raise UserError(f"{model} has several runs. Name one, such as {self.seeds[model][0]}.")
        if self.study.tuning(model):
            raise UserError(TRAIN_A_COPY.format(model))
        if model in self.study.series:  # which stands for its last checkpoint
            return model
        spec = self.study.base(model)
        for listed in self.models.values():
            if spec.name not in self.models and listed.source == spec.source and not listed.heads_off:
                raise UserError(f"`models` has {model} under the name '{listed.name}'. Use that name.")
        return register(self.models, spec)

    def add_tunings(self, entry: FinetuneEntry) -> None:
        """Add a fine-tune for each model, task, recipe and seed of one entry of `finetune`."""
        tasks = [name for task in entry.task for name in self.add_tasks(task)]
        others = [name for task in entry.also_on for name in self.add_tasks(task)]
        if unfit := [task for task in (*tasks, *others) if self.tasks[task].kind]:
            raise UserError(f"Fine-tuning needs choices, and {unfit[0]} has none. Remove it from this entry.")
        bases = [self.add_base(model) for model in entry.model]
        seeds = list(dict.fromkeys(entry.seeds or [self.study.config.seed]))
        for base, task, recipe, seed in product(bases, tasks, entry.recipe, seeds):
            if self.study.recipe(recipe).objective == "head" and others:
                raise UserError(
                    f"`also_on` needs a language model, and {recipe} trains only a head. Use `recipe: auto`."
                )
            tuning = Tuning(self.study.base(base).name, task, recipe, seed, (), base, bool(entry.seeds))
            if (name := tuning.name) in self.models or name in self.study.series:
                raise UserError(f"'{name}' is in `models` too. Give that one a `name` of its own.")
            earlier = self.tunings[name].also_on if name in self.tunings else ()
            also_on = tuple(other for other in dict.fromkeys([*earlier, *others]) if other != task)
            if not self.study.base(base).why_no_network:  # the fine-tuning stage remarks on that
                self.tunings[name] = tuning._replace(also_on=also_on)
                if len(seeds) > 1 and name not in self.seeds.setdefault(tuning.group_name, []):
                    self.seeds[tuning.group_name].append(name)

    def sample_held_out_halves(self) -> None:
        """Let a task's zero-shot sample have the items of its held-out half, if the study scores both.

        A fine-tune, or a model with shots, is scored on that half alone, and is compared with those.
        """
        trained_sources, config = (
            [self.tasks[tuning.task].source for tuning in self.tunings.values()],
            self.study.config,
        )
        for name, spec in self.tasks.items():
            parts = {measured_part(spec, shots, config.shot_draw) for shots in config.shots}
            is_halved = spec.source in trained_sources or parts == {"eval", "heldout"}
            if self.study.sample(name) and not spec.has_train and is_halved:
                self.tasks[name] = replace(spec, samples_held_out_half=True)


def study_errors(study: Study, stages: Sequence[Stage]) -> Iterator[str]:
    """Yield the errors that show only once the whole config is read, such as a name that nothing has."""
    if not study.grid and not study.tunings:
        yield "models, tasks: the study has no model or no task. Name one of each."
    rebuilt = {Path(CHECKPOINT.format(model=name)).resolve() for name in study.tunings}
    for spec in study.models.values():
        if spec.place == "folder" and Path(spec.source).resolve() in rebuilt:
            yield f"models: this study may retrain {spec.source} while it is scored. List a copy of it."
    for name in study.seeds.keys() & {*study.models, *study.series}:
        yield f"models: {SAME_NAME.format(name)}"
    models = [*study.models, *study.series, *study.seeds, *study.tunings]
    tasks = [name for task in study.tasks for name in study.task_names(task)]
    for key, section in study.sections.items():
        if isinstance(section, StageSettings):
            yield from unknown_names(f"{key}.models", section.models, models)
            yield from unknown_names(f"{key}.tasks", section.tasks, tasks)
    for stage in stages:
        yield from stage.errors(study)


def build_study(
    config: Config, stages: Sequence[Stage], waits: bool = False, takes_only_results: bool = False
) -> Study:
    """Return the study that a config describes, or raise all of the config's errors together.

    With `waits`, an empty training folder raises `NoCheckpointYet`, and is no config error. With
    `takes_only_results`, an entry that has weights is refused.
    """
    builder = Builder(config, stages, waits)
    shots: dict[str, list[int]] = {}
    for index, model in enumerate(config.models):
        with builder.checking(f"models[{index}]"):
            model_shots = sorted(set(getattr(model, "shots", None) or config.shots))
            shots |= dict.fromkeys(builder.add_models(model), model_shots)
    if takes_only_results:  # There is no config for a message to point to.
        with_weights = [spec.source for name, spec in builder.models.items() if name not in builder.stored]
        errors = [error.partition(": ")[2] for error in builder.errors]
        if errors := errors + [HAS_WEIGHTS.format(source) for source in with_weights[:1]]:
            raise UserError("\n".join(errors))
    builder.add_listed_tasks()
    for task, model in product(builder.tasks, shots):
        builder.grid[Case(task, model)] = builder.shots_on(task, model, shots[model])
    for index, entry in enumerate(config.finetune):
        with builder.checking(f"finetune[{index}]"):
            builder.add_tunings(entry)
    builder.sample_held_out_halves()
    builder.models |= {
        name: with_own_tasks(spec, builder.tasks.values()) for name, spec in builder.models.items()
    }
    for name in config.recipes:
        with builder.checking("recipes"):
            if name in BUILT_IN:
                raise UserError(f"'{name}' is built in. Give yours another name, and `base: {name}`.")
            builder.study.recipe(name)
    # If an entry has an error, its name is unknown only for that reason. So names are checked afterwards.
    if errors := builder.errors or list(study_errors(builder.study, stages)):
        raise config_error(errors)
    if builder.study.takes_stored_tasks:
        averaged = tasks_of_the_average(builder.study)
        with_questions = [name for name, spec in builder.tasks.items() if spec.kind != "text"]
        if left_out := [name for name in with_questions if name not in averaged]:
            builder.notices.append(PARTIAL_AVERAGE.format(", ".join(left_out)))
    return builder.study
