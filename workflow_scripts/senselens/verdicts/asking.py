"""Says how two evaluations were not asked alike, though they have the same questions."""

from collections.abc import Iterator

from senselens.results.evaluation import Evaluation

NONE, UNKNOWN = "none", "unknown"  # as the value of a condition. The second is one whose text is not known.


def on_condition(name: str, first: Evaluation, second: Evaluation) -> Iterator[str]:
    ours, theirs = (x.asking.conditions[name] for x in (first, second))
    if ours == theirs:
        return
    if NONE in (ours, theirs):
        yield f"only {(second if ours == NONE else first).subject.label()} had a {name}"
    elif name == "task version":
        yield f"{first.subject.label()} had task version {ours} and {second.subject.label()} {theirs}"
    elif UNKNOWN not in (ours, theirs):
        yield f"the {name} differ" if name.endswith("s") else f"the {name} differs"


def differences_in_asking(first: Evaluation, second: Evaluation) -> list[str]:
    """Return a phrase for each difference that the verdict on these two is about, besides the models."""
    phrases: list[str] = []
    if first.shots != second.shots:
        shots = "1 shot" if first.shots == 1 else f"{first.shots} shots"
        phrases.append(f"{first.subject.label()} had {shots} and {second.subject.label()} {second.shots}")
    if not (first.asking.is_from_log or second.asking.is_from_log):
        return phrases
    shared = [name for name in first.asking.conditions if name in second.asking.conditions]
    phrases += (phrase for name in shared for phrase in on_condition(name, first, second))
    ours, theirs = first.asking.prompts, second.asking.prompts
    is_explained = first.shots != second.shots or any("template" in x or "prompt" in x for x in phrases)
    if not is_explained and (count := sum(theirs.get(row, prompt) != prompt for row, prompt in ours.items())):
        phrases.append(f"the prompts of {count:,} of the {len(ours.keys() & theirs.keys()):,} items differ")
    return phrases
