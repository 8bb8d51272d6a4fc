"""The config's `finetune` entries, the models that they add to the study, and their jobs."""

import math
from itertools import product
from pathlib import Path

from pydantic import ValidationError

from senselens.errors import UserError
from senselens.paths import CHECKPOINT
from senselens.study.config import Section, Seed, Some, TaskEntry
from senselens.study.config_errors import describe
from senselens.study.entries import checked_name
from senselens.study.resources import Work
from senselens.study.study import TRAIN_A_COPY, Cell, Study, Tuning, register

from .recipes import BUILT_IN, Recipe, recipe_settings


class Entry(Section):
    model: Some[str]
    task: Some[TaskEntry]
    recipe: Some[str] = ["quick"]
    seeds: Some[Seed] | None = None


DEFAULT_ENTRIES = [
    Entry(model=["gpt-neo-125m"], task=["starter-choice"], recipe=["few-items"]),
    Entry(model=["tiny-neo"], task=["kth-k2-s4"], recipe=["scratch"]),
]


def find_recipe(study: Study, name: str) -> Recipe:
    try:
        return Recipe.model_validate(recipe_settings(checked_name(name), study.sections["recipes"]))
    except ValidationError as error:
        raise UserError("\n  ".join(describe(error, Recipe, name))) from None


def is_wanted(study: Study, entry: Entry) -> bool:
    """The default entries never bring a model or a task into a study of other ones."""
    if not study.is_default("finetune"):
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
    bases = [add_base(study, model) for model in entry.model]
    seeds: list[int | None] = [*entry.seeds] if entry.seeds else [None]
    for base, task, recipe, seed in product(bases, tasks, entry.recipe, seeds):
        find_recipe(study, recipe)
        name = f"{base}+{task}+{recipe}" + ("" if seed is None else f"+seed{seed}")
        if name in study.models:
            raise UserError(f"'{name}' is in `models` too. Give that one a `name` of its own.")
        if study.models[base].heads_off:
            raise UserError(f"{base} has heads switched off, and cannot be fine-tuned. Use the whole model.")
        if study.models[base].place == "server":
            study.remarks.append(("finetune", Cell(task, base), "a served model cannot be fine-tuned"))
        else:
            study.tunings[name] = Tuning(base, task, recipe, study.config.seed if seed is None else seed)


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
