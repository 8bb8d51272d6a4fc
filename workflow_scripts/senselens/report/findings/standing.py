"""The findings on where the best models stand against chance and the baselines."""

from collections.abc import Iterator, Sequence
from statistics import fmean

from senselens.grouping import group_by
from senselens.report.cells import Number
from senselens.report.results import FEWEST_FOR_A_FINDING
from senselens.report.section import Finding
from senselens.report.wording import listed
from senselens.statistics.intervals import SIGNIFICANCE_LEVEL
from senselens.verdicts.baselines import BASELINES, BEATS_ALL, BEATS_CHANCE, BELOW_CHANCE, MAY_BE_CHANCE
from senselens.verdicts.headlines import Headline
from senselens.verdicts.study import Verdicts

MOST_MODELS = 2
OPENINGS = {
    BEATS_ALL: "It beats chance and every no-reasoning baseline on",
    MAY_BE_CHANCE: "It cannot be told from chance on",
    BELOW_CHANCE: "It is below chance on",
}


def shared_standing(seeds: Sequence[Headline]) -> str | None:
    """Return the standing against chance that holds for each seed on a task, or None if they disagree."""
    standings = {seed.standing.against_chance for seed in seeds}
    if len(standings) == 1:
        return standings.pop()
    return BEATS_CHANCE if standings == {BEATS_ALL, BEATS_CHANCE} else None


def chance_sentences(headlines: Sequence[Headline]) -> Iterator[str]:
    by_task = group_by((x for x in headlines if x.standing.against_chance), lambda x: x.scope.task)
    tasks_by_standing = group_by(by_task, lambda task: shared_standing(by_task[task]))
    for standing, opening in OPENINGS.items():
        if tasks := tasks_by_standing.get(standing):
            yield f"{opening} {listed(tasks, 8)}."
    if tasks := tasks_by_standing.get(BEATS_CHANCE):
        unbeaten = dict.fromkeys(
            BASELINES[x] for task in tasks for seed in by_task[task] for x in seed.standing.unbeaten
        )
        yield f"On {listed(tasks)} it beats chance, but is not shown to beat {listed(unbeaten, last='or')}."
    for task in tasks_by_standing.get(None, ()):
        beating = sum(seed.standing.against_chance in (BEATS_ALL, BEATS_CHANCE) for seed in by_task[task])
        yield f"On {task}, it beats chance in {beating} of its {len(by_task[task])} runs."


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
        yield f"{'These shots' if are_fixed else 'Shots'} change {listed(changes)} points."


def standing_sentences(headlines: Sequence[Headline]) -> Iterator[str]:
    """Yield the sentences on one model, or on all seeds of a group.

    A sentence on "it" holds for each seed.
    """
    yield from chance_sentences(headlines)
    yield from shots_sentence(headlines)
    if with_caution := dict.fromkeys(headline.scope.task for headline in headlines if headline.caution):
        yield f"Mind the caution (†) on {listed(with_caution)}."


def on_standing(verdicts: Verdicts) -> Iterator[Finding]:
    """Yield where the best models or seed groups stand. Those that have the most tasks come first."""

    def row_of(headline: Headline) -> tuple[str, bool]:
        """Return its label, which the fine-tunes of several tasks share, and whether it is a fine-tune."""
        subject = headline.subject
        shown = subject.seed_group.mean if subject.seed_group and not subject.is_kept_step else subject
        return shown.label(headline.scope.task, headline.scope.shots or 0), subject.fine_tune is not None

    telling = (
        headline
        for headline, _ in verdicts.by_task
        if verdicts.is_last(headline.subject)
        and not (headline.is_in_units or headline.subject.is_untrained)
        and headline.estimate.n >= FEWEST_FOR_A_FINDING
    )
    models: dict[tuple[str, bool, int], list[Headline]] = {}
    for (row, _), seeds in group_by(telling, lambda x: (row_of(x), x.scope.task)).items():
        models.setdefault((*row, len(seeds)), []).extend(seeds)

    def merit(model: tuple[str, bool, int]) -> tuple[int, float]:
        return len({x.scope.task for x in models[model]}), fmean(x.estimate.value for x in models[model])

    for model in sorted(models, key=merit, reverse=True)[:MOST_MODELS]:
        label, _, seed_count = model
        if text := " ".join(standing_sentences(models[model])):
            yield Finding(label if seed_count == 1 else f"{label} ({seed_count} runs)", text)
