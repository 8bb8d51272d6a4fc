"""The job behind each per-task and per-model result. Each function has its rule's name and wildcards.

A job gets only the settings that can change its result, so that no other edit makes it stale.
"""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

from senselens.errors import UserError, suggest
from senselens.files import user_path
from senselens.models.card import model_files
from senselens.models.catalogue import estimate_billions
from senselens.models.spec import ModelSpec
from senselens.pairs.methods import METHODS
from senselens.tasks.splits import Part, source_files
from senselens.workflow import entries
from senselens.workflow.job import Job
from senselens.workflow.resources import SHARD_FLOPS, Work, task_size
from senselens.workflow.study import Cell, Study

LEAST_BILLIONS = 0.0003  # about the size of tiny-neo


def items_file(task: str, part: Part) -> str:
    return f"results/items/{task}/{part}.jsonl"


def pairs_files(study: Study, task: str) -> list[str]:
    return [f"results/pairs/{task}/{method}.jsonl" for method in study.methods(task)]


def model_file(study: Study, model: str) -> str:
    return (
        f"results/checkpoints/{model}"
        if study.tuning(model)
        else f"results/models/{study.base(model).name}.json"
    )


def work(study: Study, model: str, task: str | None, items: float, bytes_per_parameter: float = 4) -> Work:
    spec = study.base(model)
    tokens = items * (task_size(study.task(task))[2] if task else 100)
    billions = 0 if spec.place == "server" else max(LEAST_BILLIONS, estimate_billions(spec))
    return Work(billions, tokens, bytes_per_parameter)


def evaluated(study: Study, task: str, *caps: int | None) -> int:
    """About how many items a job takes."""
    return min(filter(None, (task_size(study.task(task))[0], study.config.limit, study.config.sample, *caps)))


def scorer_settings(study: Study, model: str) -> tuple[dict[str, Any], tuple[str, ...]]:
    """The settings of a step that scores, and the modules that it then has no use for."""
    if study.base(model).place == "server":
        return {"precision": "float32"}, ("scoring.local", "models.load")
    return {"precision": study.config.precision}, ("scoring.served",)


def make_items(study: Study, task: str, part: Part) -> Job:
    spec, config = study.task(task), study.config
    settings: dict[str, Any] = {"task": spec, "part": part}
    if part != "train":
        settings |= {"limit": config.limit, "sample": config.sample}
    if settings.get("sample") or (part != "eval" and not spec.has_train):
        settings["seed"] = config.seed
    return Job(
        "tasks.splits.make_items",
        {},
        settings,
        reads=source_files(spec, part),
        modules=(f"tasks.{spec.module}",),
    )


def fetching(spec: ModelSpec) -> Job:
    files = model_files(Path(spec.source)) if spec.place == "folder" else []
    return Job("models.fetch.fetch_model", {}, {"model": spec}, reads=files)


def fetch_model(study: Study, model: str) -> Job:
    return fetching(study.base(model))


def fetch_tool(study: Study, role: str) -> Job:
    return fetching(entries.model_spec(getattr(study.config.robustness, role)))


def score_shard(study: Study, task: str, model: str, shots: str, shard: str, shards: str) -> Job:
    settings, unused = scorer_settings(study, model)
    settings |= {"choices_alone": study.config.accuracy.choices_alone, "shard": (int(shard), int(shards))}
    inputs = {
        "model": model_file(study, model),
        "items": items_file(task, study.part(Cell(task, model), int(shots) > 0)),
    }
    if int(shots):
        inputs["training"] = items_file(task, "train")
        settings |= {"shots": int(shots), "seed": study.config.seed}
    width = 2 if study.config.precision == "bfloat16" else 4
    # At worst, as on the plain path, each item repeats the shots. The choices alone add about half.
    load = work(study, model, task, (1.5 + int(shots)) * evaluated(study, task) / int(shards), width)
    return Job("scoring.steps.score_items", inputs, settings, load, unused=unused)


def score_items(study: Study, task: str, model: str, shots: str) -> Job:
    whole = score_shard(study, task, model, shots, "0", "1")
    # The size of a user's task is only a guess, and a shard must not come out empty.
    needed = 1 if study.task(task).module == "own" else math.ceil(whole.work.flops / SHARD_FLOPS)
    shards = min(study.config.accuracy.shards or needed, evaluated(study, task))
    if shards <= 1:
        return whole
    files = [f"results/shards/{task}/{model}/k{shots}.{shard}-of-{shards}.csv" for shard in range(shards)]
    return Job(
        "scoring.steps.merge_shards", {"shards": files, "items": whole.inputs["items"]}, unused=whole.unused
    )


def fine_tune(study: Study, model: str) -> Job:
    tuning = study.tuning(model)
    if not tuning:
        raise UserError(f"'{model}' is no fine-tuned model. A checkpoint is named model+task+recipe.")
    recipe = entries.recipe(tuning.recipe, study.config.recipes)
    items = min(recipe.max_items or math.inf, task_size(study.task(tuning.task))[1])
    # The weights, and as far as they are tuned, their gradients and the optimiser's state.
    width = 4 if recipe.tune == "lora" else 10 if recipe.optimizer == "adafactor" else 18
    load = work(study, model, tuning.task, 3 * recipe.epochs * items, width)
    inputs = {"model": model_file(study, tuning.base), "items": items_file(tuning.task, "train")}
    job = Job("finetune.train.train", inputs, work=load)
    return replace(job, settings={"recipe": recipe, "seed": tuning.seed, "code": job.code})


def make_pairs(study: Study, task: str, method: str) -> Job:
    robustness, inputs = study.config.robustness, {"items": items_file(task, "eval")}
    for pairs in robustness.pairs:
        if (pairs.task, pairs.name) == (task, method):
            sheet = user_path(pairs.file)
            if not sheet.is_file():
                raise UserError(f"There is no file {sheet}. Correct `file` under robustness.pairs.")
            return Job("pairs.sheet.import_sheet", inputs, {"sheet": sheet, "method": method}, reads=[sheet])
    if method not in METHODS:
        raise UserError(f"There is no method '{method}'. {suggest(method, METHODS)}")
    return Job(
        "pairs.make.make_pairs",
        inputs | {role: f"results/tools/{role}.json" for role in METHODS[method]},
        {"method": method, "count": robustness.count, "seed": study.config.seed},
        Work(0.3 if METHODS[method] else 0, 100 * robustness.count, uses_gpu=False),
        modules=(f"pairs.{method}",),
    )


def export_pairs(study: Study, task: str, method: str, suffix: str) -> Job:
    return Job("pairs.sheet.export_sheet", {"pairs": f"results/pairs/{task}/{method}.jsonl"})


def score_pairs(study: Study, task: str, model: str) -> Job:
    settings, unused = scorer_settings(study, model)
    pairs = pairs_files(study, task)
    inputs = {"model": model_file(study, model), "items": items_file(task, study.part(Cell(task, model)))}
    load = work(study, model, task, 2 * len(pairs) * evaluated(study, task, study.config.robustness.count))
    return Job("robustness.answers.score_pairs", {**inputs, "pairs": pairs}, settings, load, unused=unused)


def save_attention(study: Study, task: str, model: str) -> Job:
    section = study.config.attention
    return Job(
        "attention.tensors.save_attention",
        {"model": model_file(study, model), "items": items_file(task, "eval")},
        section.model_dump(include={"rows", "texts", "max_megabytes"})
        | {"pooled_items": section.items, "seed": study.config.seed},
        work(study, model, task, evaluated(study, task, section.items), 6),
    )


def score_heads(study: Study, model: str) -> Job:
    inputs, settings = {"model": model_file(study, model)}, {"seed": study.config.seed}
    return Job("attention.head_scores.score_heads", inputs, settings, work(study, model, None, 64, 6))


def prune_heads(study: Study, task: str, model: str) -> Job:
    section = study.config.pruning
    points = len(section.fractions) * (len(section.orders) + section.random_seeds)
    return Job(
        "pruning.curves.prune",
        {
            "model": model_file(study, model),
            "items": items_file(task, study.part(Cell(task, model), uses_training=True)),
            "training": items_file(task, "train"),
        },
        section.model_dump(include={"orders", "fractions", "random_seeds", "order_items"})
        | {"measured_items": section.items, "precision": study.config.precision, "seed": study.config.seed},
        work(study, model, task, points * evaluated(study, task, section.items), 6),
    )


def save_features(study: Study, task: str, model: str, shots: str) -> Job:
    if reason := study.obstacle("probing", Cell(task, model)):
        raise UserError(f"{model} cannot be probed on {task}: {reason}. Choose another target.")
    section = study.config.probing
    inputs = {
        "model": model_file(study, model),
        "items": items_file(task, study.part(Cell(task, model), int(shots) > 0)),
    }
    if int(shots):
        inputs["training"] = items_file(task, "train")
    load = work(study, model, task, (6 + 2 * int(shots)) * evaluated(study, task, section.items), 6)
    settings = {"count": section.items, "shots": int(shots), "seed": study.config.seed}
    return Job("probing.features.save_features", inputs, settings, load)


def features_files(study: Study, task: str, model: str) -> list[str]:
    shots = sorted(set(study.config.probing.shots)) if study.takes_shots(model) else [0]
    return [f"results/attention/{task}/{model}/k{count}.npz" for count in shots]


def run_probes(study: Study, task: str, model: str) -> Job:
    settings = study.config.probing.model_dump(include={"neighbours", "folds"}) | {"seed": study.config.seed}
    return Job("probing.scores.run_probes", {"features": features_files(study, task, model)}, settings)
