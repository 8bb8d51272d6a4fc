"""The config's `finetune` entries, the models that they add to the study, and their jobs."""

import math
from itertools import product
from pathlib import Path

from pydantic import ValidationError

from senselens.errors import UserError
from senselens.paths import CHECKPOINT
from senselens.study.config import Many, Section, Seed, Some, TaskEntry
from senselens.study.config_errors import describe
from senselens.study.entries import checked_name
from senselens.study.resources import Work
from senselens.study.study import TRAIN_A_COPY, Cell, Study, Tuning, register

from .recipes import BUILT_IN, Recipe, recipe_settings

STEP_SCORES = "results/steps/{task}/{model}.csv"
TABLES = ("finetune", "seeds", "training", "transfer", "steps")


class Entry(Section):
    model: Some[str]
    task: Some[TaskEntry]
    recipe: Some[str] = ["quick"]
    seeds: Some[Seed] | None = None
    also_on: Many[TaskEntry] = []


DEFAULT_ENTRIES = [Entry(model=["tiny-neo"], task=["kth-k2-s4"], recipe=["scratch"])]
# `senselens init` of release 1 wrote this entry before them.
RELEASE_1_ENTRY = Entry(model=["gpt-neo-125m"], task=["starter-choice"], recipe=["few-items"])


def has_default_entries(study: Study) -> bool:
    return study.sections["finetune"] in (DEFAULT_ENTRIES, [RELEASE_1_ENTRY, *DEFAULT_ENTRIES])


def find_recipe(study: Study, name: str) -> Recipe:
    try:
        return Recipe.model_validate(recipe_settings(checked_name(name), study.sections["recipes"]))
    except ValidationError as error:
        raise UserError("\n  ".join(describe(error, Recipe, name))) from None


def is_wanted(study: Study, entry: Entry) -> bool:
    """The default entries never bring a model or a task into a study of other ones."""
    if not has_default_entries(study):
        return True
    fits = study.is_default("models", "tasks") or Cell(str(entry.task[0]), entry.model[0]) in study.grid
    return fits and "finetune" in study.config.stages


def add_base(study: Study, model: str) -> str:
    if study.tuning(model):
        raise UserError(TRAIN_A_COPY.format(model))
    spec = study.base(model)
    for listed in study.models.values():
        if spec.name not in study.models and listed.source == spec.source and not listed.heads_off:
            raise UserError(f"`models` has {model} under the name '{listed.name}'. Use that name.")
    return register(study.models, spec)


def add_tunings(study: Study, entry: Entry) -> None:
    tasks = [name for task in entry.task for name in study.add_tasks(task)]
    others = [name for task in entry.also_on for name in study.add_tasks(task)]
    bases = [add_base(study, model) for model in entry.model]
    seeds: list[int | None] = [*entry.seeds] if entry.seeds else [None]
    for base, task, recipe, seed in product(bases, tasks, entry.recipe, seeds):
        if find_recipe(study, recipe).objective == "head" and others:
            raise UserError(
                f"`also_on` needs a language model, and {recipe} trains only a head. Use `recipe: auto`."
            )
        name = f"{base}+{task}+{recipe}" + ("" if seed is None else f"+seed{seed}")
        if name in study.models:
            raise UserError(f"'{name}' is in `models` too. Give that one a `name` of its own.")
        if study.models[base].heads_off:
            raise UserError(f"{base} has heads switched off, and cannot be fine-tuned. Use the whole model.")
        if study.models[base].place == "server":
            study.remarks.append(("finetune", Cell(task, base), "a served model cannot be fine-tuned"))
        else:
            earlier = study.tunings[name].also_on if name in study.tunings else ()
            also_on = tuple(other for other in dict.fromkeys([*earlier, *others]) if other != task)
            study.tunings[name] = Tuning(
                base, task, recipe, study.config.seed if seed is None else seed, also_on
            )


def prepare(study: Study) -> None:
    for index, entry in enumerate(study.sections["finetune"]):
        if is_wanted(study, entry):
            with study.checking(f"finetune[{index}]"):
                add_tunings(study, entry)
    rebuilt = {Path(CHECKPOINT.format(model=name)).resolve() for name in study.tunings}
    study.errors += [
        f"models: this study can rebuild {spec.source} while it is read. List a copy of that folder."
        for spec in study.models.values()
        if spec.place == "folder" and Path(spec.source).resolve() in rebuilt
    ]
    for name in study.sections["recipes"]:
        with study.checking("recipes"):
            if name in BUILT_IN:
                raise UserError(f"'{name}' is built in. Give yours another name, and `base: {name}`.")
            find_recipe(study, name)


def tuning_of(study: Study, model: str) -> Tuning:
    if tuning := study.tuning(model):
        return tuning
    raise UserError(f"'{model}' is no fine-tuned model. A checkpoint is named model+task+recipe.")


def training_work(study: Study, model: str) -> Work:
    tuning = tuning_of(study, model)
    recipe = find_recipe(study, tuning.recipe)
    items = min(recipe.max_items or math.inf, study.size(tuning.task).train_items)
    return study.work(model, tuning.task, 3 * recipe.epochs * items, recipe.bytes_per_parameter)


def measured_cells(study: Study) -> list[Cell]:
    """Each fine-tuned model and its base, on its own task and on those of `also_on`."""
    others = (
        Cell(task, x) for name, t in study.tunings.items() for task in t.also_on for x in (t.base, name)
    )
    return list(dict.fromkeys([*study.fine_tuned_cells(), *others]))


def step_scores_files(study: Study) -> list[str]:
    kept = {name: t for name, t in study.tunings.items() if find_recipe(study, t.recipe).keep_every}
    return [STEP_SCORES.format(task=tuning.task, model=name) for name, tuning in kept.items()]


def steps_work(study: Study, task: str, model: str) -> Work:
    tuning = tuning_of(study, model)
    recipe = find_recipe(study, tuning.recipe)
    items = recipe.epochs * min(recipe.max_items or math.inf, study.size(tuning.task).train_items)
    count = 1 + items / recipe.batch_size / (recipe.keep_every or math.inf)
    return study.work(model, task, count * study.item_count(task))
