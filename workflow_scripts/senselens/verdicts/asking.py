"""Says how two evaluations were not asked alike, though they have the same questions."""

from collections.abc import Iterator, Mapping, Sequence

from senselens.results.evaluation import Evaluation
from senselens.results.stored import ABSENT, UNKNOWN

PARTS_OF_A_PROMPT = ("chat template", "system prompt")


def prompt_parts_in(evaluations: Sequence[Evaluation]) -> tuple[str, ...]:
    """Return those of PARTS_OF_A_PROMPT that a model had in any of these evaluations."""
    return tuple(
        part
        for part in PARTS_OF_A_PROMPT
        if any(evaluation.asking.conditions.get(part, ABSENT) != ABSENT for evaluation in evaluations)
    )


def condition_phrase(name: str, first: Evaluation, second: Evaluation) -> str | None:
    """Return, for example, "only new had a chat template", or None if no difference is known."""
    ours, theirs = (evaluation.asking.conditions.get(name) for evaluation in (first, second))
    if ours == theirs or None in (ours, theirs):
        return None
    if ABSENT in (ours, theirs):
        return f"only {(second if ours == ABSENT else first).subject.label()} had a {name}"
    if name == "task version":
        return f"{first.subject.label()} had task version {ours} and {second.subject.label()} {theirs}"
    return None if UNKNOWN in (ours, theirs) else f"the {name} differ{'' if name.endswith('s') else 's'}"


def differing_items(what: str, ours: Mapping[int, str], theirs: Mapping[int, str]) -> Iterator[str]:
    shared = ours.keys() & theirs.keys()
    if count := sum(ours[row] != theirs[row] for row in shared):
        yield f"the {what} of {count:,} of the {len(shared):,} items differ"


def differences_in_asking(first: Evaluation, second: Evaluation) -> list[str]:
    """Return a phrase for each difference that the verdict on these two is about, besides the models."""
    phrases: list[str] = []
    if first.shots != second.shots:
        shots = "1 shot" if first.shots == 1 else f"{first.shots} shots"
        phrases.append(f"{first.subject.label()} had {shots} and {second.subject.label()} {second.shots}")
    if not (first.asking.is_from_log or second.asking.is_from_log):
        return phrases
    by_condition = {
        name: text for name in first.asking.conditions if (text := condition_phrase(name, first, second))
    }
    phrases += by_condition.values()
    if first.shots == second.shots and by_condition.keys().isdisjoint(PARTS_OF_A_PROMPT):
        phrases += differing_items("prompts", first.asking.prompts, second.asking.prompts)
    phrases += differing_items("right answers", first.asking.targets, second.asking.targets)
    ours, theirs = first.outcomes.values.index, second.outcomes.values.index
    if (shared := len(ours.intersection(theirs))) < (most := max(len(ours), len(theirs))):
        phrases.append(f"only {shared:,} of {most:,} items have a result on both sides")
    return phrases
