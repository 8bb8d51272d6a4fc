"""The findings on where the best models stand against chance and the baselines."""

from collections.abc import Iterator, Sequence
from statistics import fmean

from senselens.grouping import group_by
from senselens.report.cells import Number, percent
from senselens.report.results import FEWEST_FOR_A_FINDING
from senselens.report.section import Finding
from senselens.report.wording import after_correction, listed, p_text, sentences_text
from senselens.statistics.intervals import SIGNIFICANCE_LEVEL
from senselens.verdicts.baselines import BASELINES, BEATS_ALL, BEATS_CHANCE, BELOW_CHANCE, MAY_BE_CHANCE
from senselens.verdicts.headlines import Headline
from senselens.verdicts.study import Verdicts

MOST_MODELS = 2
OPENINGS = {
    BEATS_ALL: "It beats chance and the simple baselines on",
    MAY_BE_CHANCE: "It is not shown to beat chance on",
    BELOW_CHANCE: "It is below chance on",
}


def shared_standing(seeds: Sequence[Headline]) -> str | None:
    """Return the standing against chance that holds for each seed on a task, or None if they disagree."""
    standings = {seed.standing.against_chance for seed in seeds}
    if len(standings) == 1:
        return standings.pop()
    return BEATS_CHANCE if standings == {BEATS_ALL, BEATS_CHANCE} else None


def seems_unlike_chance(headline: Headline) -> bool:
    """Return whether a figure's interval excludes chance, although the corrected p is 0.05 or more."""
    low, high, chance = headline.estimate.low, headline.estimate.high, headline.chance
    return (
        headline.standing.against_chance == MAY_BE_CHANCE and chance is not None and not low <= chance <= high
    )


def near_miss_sentence(headline: Headline) -> str:
    """Return why a figure that looks unlike chance is not called so."""
    test = headline.standing.over_chance
    assert test
    return (
        f"On {headline.scope.task}, its {percent(headline.estimate.value)} looks "
        f"{'below' if test.difference < 0 else 'above'} chance ({percent(headline.chance)}), but that may be "
        f"noise ({p_text(test)}{after_correction(test)})."
    )


def chance_sentences(headlines: Sequence[Headline]) -> Iterator[str]:
    """Yield sentences on where a model, or every seed of a group, stands against chance."""
    with_chance = (headline for headline in headlines if headline.standing.against_chance)
    by_task = group_by(with_chance, lambda headline: headline.scope.task)
    near_misses = [
        seeds[0] for seeds in by_task.values() if len(seeds) == 1 and seems_unlike_chance(seeds[0])
    ]
    tasks_by_standing = group_by(
        (task for task, seeds in by_task.items() if seeds[0] not in near_misses),
        lambda task: shared_standing(by_task[task]),
    )
    for standing, opening in OPENINGS.items():
        if tasks := tasks_by_standing.get(standing):
            yield f"{opening} {listed(tasks, 8)}."
    if tasks := tasks_by_standing.get(BEATS_CHANCE):
        unbeaten = dict.fromkeys(
            BASELINES[name] for task in tasks for seed in by_task[task] for name in seed.standing.unbeaten
        )
        yield f"It beats chance on {listed(tasks)}, but is not shown to beat {listed(unbeaten, last='or')}."
    for task in tasks_by_standing.get(None, ()):
        beating = sum(seed.standing.against_chance in (BEATS_ALL, BEATS_CHANCE) for seed in by_task[task])
        yield f"It beats chance on {task} in {beating} of its {len(by_task[task])} runs."
    yield from map(near_miss_sentence, near_misses)


def shots_sentence(headlines: Sequence[Headline]) -> Iterator[str]:
    """Yield what the shots gain, on the tasks where that is more than noise for every seed."""
    changes, are_fixed = [], False
    for task, seeds in group_by(headlines, lambda headline: headline.scope.task).items():
        gains = [
            gain for seed in seeds if (gain := seed.standing.shots_gain) and gain.p_holm < SIGNIFICANCE_LEVEL
        ]
        if len(gains) == len(seeds):
            changes.append(f"{task} by {Number(fmean(gain.difference for gain in gains), sign='+')}")
            are_fixed |= seeds[0].scope.shot_draw == "fixed"
    if changes:
        yield f"{'These shots' if are_fixed else 'Shots'} change its accuracy on {listed(changes)} points."


def standing_sentences(headlines: Sequence[Headline]) -> Iterator[str]:
    """Yield the sentences on one model, or on all seeds of a group.

    A sentence on "it" holds for each seed.
    """
    yield from chance_sentences(headlines)
    yield from shots_sentence(headlines)
    if with_caution := dict.fromkeys(headline.scope.task for headline in headlines if headline.caution):
        yield f"Its figure on {listed(with_caution)} may mislead (†)."


def on_standing(verdicts: Verdicts) -> Iterator[Finding]:
    """Yield where the best models or seed groups stand. Those that have the most tasks come first."""

    def row_of(headline: Headline) -> tuple[str, bool]:
        """Return its label, which the fine-tunes of several tasks share, and whether it is a fine-tune."""
        subject = headline.subject
        shown = subject.seed_group.mean if subject.seed_group and not subject.is_kept_step else subject
        return shown.label(headline.scope.task, headline.scope.shots or 0), subject.fine_tune is not None

    accuracies = (
        headline
        for headline, _ in verdicts.by_task
        if verdicts.is_last(headline.subject)
        and not (headline.is_in_units or headline.subject.is_untrained)
        and headline.estimate.n >= FEWEST_FOR_A_FINDING
    )
    models: dict[tuple[str, bool, int], list[Headline]] = {}  # by row and number of seeds
    for (row, _), seeds in group_by(
        accuracies, lambda headline: (row_of(headline), headline.scope.task)
    ).items():
        models.setdefault((*row, len(seeds)), []).extend(seeds)

    def merit(model: tuple[str, bool, int]) -> tuple[int, float]:
        tasks = {headline.scope.task for headline in models[model]}
        return len(tasks), fmean(headline.estimate.value for headline in models[model])

    for model in sorted(models, key=merit, reverse=True)[:MOST_MODELS]:
        label, _, seed_count = model
        name = label if seed_count == 1 else f"{label} ({seed_count} runs)"
        if sentences := list(standing_sentences(models[model])):
            is_about_it = sentences[0].startswith("It ")
            title = name + sentences.pop(0).removeprefix("It").removesuffix(".") if is_about_it else name
            yield Finding(title, sentences_text(*sentences))
