"""The jobs of the explanations. They are for the models and tasks of the attention stage."""

from dataclasses import replace

from senselens.files.paths import ITEMS
from senselens.study.resources import ANALYSIS_BYTES, Work
from senselens.study.stage import Stage
from senselens.study.study import Study, needs_weights

MISTAKES = 3  # how many are explained, unless `attention.rows` names the rows


def explaining_work(study: Study, task: str, model: str) -> Work:
    settings = study.sections["attention"]
    items = 40 * len(settings.rows) if settings.rows else 40 * MISTAKES + settings.items
    return replace(study.work(model, task, items, ANALYSIS_BYTES), models=explained_names(study, model))


def explained_items(study: Study, task: str, model: str) -> str:
    """Return the items file to explain from.

    Mistakes are looked for among the items that the model is measured on, but a named row may be any.
    """
    if study.sections["attention"].rows is None:
        return study.measured_items(task, model)
    return ITEMS.format(task=task, part="eval")


def explained_names(study: Study, model: str) -> tuple[str, ...]:
    """Return the models that a page shows. A fine-tuned model is shown beside its base."""
    tuning = study.tuning(model)
    return (model, tuning.base) if tuning else (model,)


def explained_models(study: Study, model: str) -> list[str]:
    return list(map(study.model_file, explained_names(study, model)))


EXPLANATIONS = Stage("explanations", follows="attention", unsupported_reason=needs_weights)
