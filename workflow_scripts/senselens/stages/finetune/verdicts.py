"""The fine-tuning stage's typed results: each fine-tune, each recipe over its seeds, and the other tasks."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from senselens.grouping import group_by
from senselens.results.evaluation import Evaluation
from senselens.results.manifest import Manifest
from senselens.results.subjects import SeedGroup, Subject
from senselens.statistics.compare import compare
from senselens.statistics.estimate import estimate
from senselens.statistics.intervals import Estimate
from senselens.statistics.outcomes import Outcomes
from senselens.study.study import Tuning
from senselens.verdicts.judging import Difference, PairedTest, judge

from .gains import Gain, gain_of, mean_on_items_of
from .validation import held_out_verdict

Evaluations = Mapping[tuple[str, str], Evaluation]  # by task and model


@dataclass(frozen=True)
class Training:
    """What a checkpoint's training.json says of its training. The fields are columns of finetune.csv."""

    training_items: int
    validation_items: int
    also_in_evaluation: int
    truncated: int
    best_epoch: float | None
    best_step: int | None
    validation_accuracy: float | None
    validation_loss: float | None
    chance_loss: float | None
    objective: str
    held_out: str | None  # a doubt that the validation items raise


@dataclass(frozen=True)
class TunedModel:
    """One fine-tune on its own task. It is a line of finetune.csv."""

    subject: Subject
    tuning: Tuning
    training: Training
    gain: Gain | None  # None if the items have no answers
    # Those that it has of cross_entropy, chance, choices_alone, choices_alone_p, base_cross_entropy and
    # base_acc_norm.
    figures: dict[str, float]
    is_on_held_out_half: bool


@dataclass(frozen=True)
class TunedRecipe:
    """One recipe on one base and task, over its seeds. It is a line of seeds.csv."""

    subject: Subject  # the mean over the seeds, or the model if there is only one
    seeds: list[TunedModel]
    gain: Gain | None


@dataclass(frozen=True)
class Transfer:
    """A fine-tune beside its base on a task that it was not trained on. It is a line of transfer.csv."""

    subject: Subject
    task: str
    # A trained head serves only its own task, and then has none of these.
    accuracy: Estimate | None = None
    base_accuracy: float | None = None
    difference: Difference | None = None


@dataclass(frozen=True)
class FinetuneVerdicts:
    models: list[TunedModel]
    recipes: list[TunedRecipe]
    transfers: list[Transfer]


def training_in(record: Mapping[str, Any]) -> Training:
    """Return the facts of a checkpoint's training.json that the tables show."""
    # A masked model gets a head where its recipe asks for a blend.
    objective = "head" if record["base"]["score"] == "linear head" else record["settings"]["objective"]
    facts = {**record, "objective": objective, "held_out": held_out_verdict(dict(record))}
    return Training(**{name: facts[name] for name in Training.__dataclass_fields__})


def other_figures(tuned: Evaluation, base: Evaluation) -> dict[str, float]:
    """Return the `figures` of a `TunedModel`."""
    figures = {
        name: outcomes.mean
        for name, outcomes in tuned.measures.items()
        if name in ("cross_entropy", "chance", "choices_alone")
    }
    for name in base.measures.keys() & {"cross_entropy", "acc_norm"}:
        figures[f"base_{name}"] = mean_on_items_of(tuned.outcomes, [base.measures[name]])
    if alone := tuned.measures.get("choices_alone"):
        figures["choices_alone_p"] = compare(tuned.outcomes, alone).p
    return figures


def over_its_seeds(
    models: Sequence[TunedModel], evaluations: Evaluations, frozen: Mapping[str, Outcomes], manifest: Manifest
) -> TunedRecipe:
    """Return the recipe that these fine-tunes share. Two entries may ask for one seed, which counts once."""
    seeds = [same_seed[0] for same_seed in group_by(models, lambda model: model.tuning.seed).values()]
    if len(seeds) == 1:
        return TunedRecipe(seeds[0].subject, seeds, seeds[0].gain)
    tuning, names = seeds[0].tuning, [seed.subject.name for seed in seeds]
    mean = SeedGroup(tuning.group_name, tuning.as_fine_tune(of_group=True)).mean
    tuned, base = [evaluations[tuning.task, name] for name in names], evaluations[tuning.task, tuning.base]
    return TunedRecipe(mean, seeds, gain_of(mean, tuned, base, list(map(frozen.get, names)), manifest))


def transfers_of(model: TunedModel, evaluations: Evaluations, manifest: Manifest) -> Iterator[Transfer]:
    """Yield the model on each task of its `also_on`. Holm's correction runs over these tasks."""
    pairs = [
        (tuned, base)
        for task in model.tuning.also_on
        if (tuned := evaluations.get((task, model.subject.name)))
        and (base := evaluations.get((task, model.tuning.base)))
        and tuned.measures
    ]
    if model.training.objective == "head":
        yield from (Transfer(model.subject, tuned.task) for tuned, _ in pairs)
        return
    tests = [
        PairedTest(compare(tuned.outcomes, base.outcomes)._replace(metric=base.metric), family=model.subject)
        for tuned, base in pairs
    ]
    for (tuned, base), difference in zip(pairs, judge(tests, manifest.margins), strict=True):
        base_accuracy = mean_on_items_of(tuned.outcomes, [base.outcomes])
        yield Transfer(model.subject, tuned.task, estimate(tuned.outcomes), base_accuracy, difference)


def judge_fine_tunes(
    trained: Mapping[str, tuple[Tuning, Training]],
    evaluations: Evaluations,
    frozen: Mapping[str, Outcomes],
    manifest: Manifest,
) -> FinetuneVerdicts:
    """Return each fine-tune against its base. `trained` and `frozen` go by the fine-tune's name."""
    models = []
    for name, (tuning, training) in trained.items():
        tuned, base = evaluations.get((tuning.task, name)), evaluations.get((tuning.task, tuning.base))
        if tuned and base:  # if not, a job failed, and the report says so
            gain = gain_of(tuned.subject, [tuned], base, [frozen.get(name)], manifest)
            figures, is_halved = other_figures(tuned, base), tuned.asking.is_on_held_out_half
            models.append(TunedModel(tuned.subject, tuning, training, gain, figures, is_halved))
    by_recipe = group_by(models, lambda model: (model.tuning.task, model.tuning.base, model.tuning.recipe))
    return FinetuneVerdicts(
        models,
        [over_its_seeds(seeds, evaluations, frozen, manifest) for seeds in by_recipe.values()],
        [transfer for model in models for transfer in transfers_of(model, evaluations, manifest)],
    )
