"""The fine-tuning stage's jobs. study/build.py turns the config's `finetune` entries into models."""

import math
from collections.abc import Iterator
from dataclasses import replace

from senselens.errors import UserError
from senselens.models.precision import BYTES_PER_WEIGHT
from senselens.study.resources import Work
from senselens.study.stage import Stage
from senselens.study.study import Case, Study, Tuning

FROZEN = "results/frozen/{task}/{model}.csv"  # the scores of a fine-tuned model's base, weighed anew


def tuning_of(study: Study, model: str) -> Tuning:
    """Return how a model is fine-tuned. Refuse a name that is no fine-tune."""
    if tuning := study.tuning(model):
        if study.base(model).heads_off:  # the checkpoint would have them on again
            raise UserError(f"{tuning.base} has heads switched off. Fine-tune the whole model instead.")
        return tuning
    raise UserError(f"'{model}' is no fine-tuned model. A checkpoint is named model+task+recipe.")


def trained_items(study: Study, tuning: Tuning) -> float:
    """Return about how many items the training sees, over all its epochs."""
    recipe = study.recipe(tuning.recipe)
    return recipe.epochs * min(recipe.max_items or math.inf, study.size(tuning.task).train_items)


def training_work(study: Study, model: str) -> Work:
    """Return the size of a training job. It goes by the recipe, as `precision` does not apply to training."""
    tuning = tuning_of(study, model)
    extra_bytes = study.recipe(tuning.recipe).bytes_per_parameter - BYTES_PER_WEIGHT["float32"]
    return replace(study.work(model, tuning.task, 3 * trained_items(study, tuning), extra_bytes), models=())


def steps_work(study: Study, task: str, model: str) -> Work:
    tuning = tuning_of(study, model)
    recipe = study.recipe(tuning.recipe)
    count = 1 + trained_items(study, tuning) / recipe.batch_size / (recipe.keep_every or math.inf)
    return study.work(model, task, count * study.item_count(task))


def steps_with_choices_alone(study: Study, task: str) -> str:
    """Return which kept steps are also scored without the question: `all`, `last` or `none`."""
    if study.metric(task) == "acc_pmi":
        return "all"
    return "last" if study.config.accuracy.choices_alone else "none"


def frozen_work(study: Study, task: str, model: str) -> Work:
    return study.work(tuning_of(study, model).base, task, min(200, study.size(task).train_items))


def measured_cases(study: Study) -> list[Case]:
    """Return each fine-tuned model and its base, on its own task and on those of `also_on`."""
    on_other_tasks = (
        Case(task, model)
        for name, tuning in study.tunings.items()
        for task in tuning.also_on
        for model in (tuning.base, name)
    )
    return list(dict.fromkeys([*study.fine_tuned_cases(), *on_other_tasks]))


def remarks(study: Study) -> Iterator[tuple[Case, str]]:
    for base in (study.base(model) for entry in study.config.finetune for model in entry.model):
        if reason := base.why_no_network:
            yield Case("", base.name), f"{reason}, so it cannot be fine-tuned"


FINETUNE = Stage("finetune", remarks=remarks, select=measured_cases)
