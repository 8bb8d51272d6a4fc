"""What would make an accuracy mislead, in short phrases that stand beside it."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import pandas as pd

from senselens.items import Item
from senselens.scoring.graders import Graded
from senselens.scoring.lost_text import describe_losses
from senselens.statistics.estimate import estimate
from senselens.statistics.metrics import BITS

NEARLY_ALWAYS = 0.9
FEWEST_ITEMS = 10


def one_sided(answers: list[str], right_answers: list[str]) -> str | None:
    """Return a phrase on the answer that a model nearly always gives, unless that is nearly always right."""
    if len(answers) < FEWEST_ITEMS:
        return None
    favourite, count = Counter(answers).most_common(1)[0]
    share = count / len(answers)
    if share < NEARLY_ALWAYS or right_answers.count(favourite) / len(answers) >= share - 0.05:
        return None
    return f"answers {favourite} to {share:.0%} of the items"


def answer_name(item: Item, choice: int) -> str:
    """Return how a caution names a choice: by its letter, as “yes” or “no”, or by its number."""
    if item.lettered:
        return item.answer_texts[choice]
    return f"“{item.options[choice].casefold()}”" if item.kind == "yes_no" else f"with choice {choice + 1}"


def answer_names(choices: pd.Series, items: Mapping[int, Item]) -> list[str]:
    """Return the name of each row's choice, for the rows that have one."""
    pairs = zip(choices.index.tolist(), choices.tolist(), strict=True)
    return [answer_name(items[row], choice) for row, choice in pairs if choice is not pd.NA]


def unfinished_answers(answers: pd.DataFrame) -> dict[str, pd.Series]:
    """Return which written answers hit the length limit, and in which no answer was found."""
    if "found" not in answers:
        return {}
    return {"hit_limit": answers["hit_limit"] == 1, "no_answer": answers["found"] == ""}


def unfinished(graded: Graded) -> Iterator[str]:
    """Yield a phrase if so many written answers are unfinished that they may decide the figure.

    That is so if the figure would leave its interval, were those answers right.
    """
    value, _, high, count = estimate(graded.outcomes)
    faults = {
        "hit_limit": "hit the length limit",
        "no_answer": "hold no answer in the form that is looked for",
    }
    for name, applies in unfinished_answers(graded.answers).items():
        if (applies & (graded.answers["correct"] == 0)).sum() / count > high - value:
            yield f"{applies.sum()} of {count} written texts {faults[name]}, which may decide the figure"


def wrong_by_spaces(graded: Graded, items: Mapping[int, Item]) -> Iterator[str]:
    """Yield a phrase if right answers count as wrong. lm-eval's exact match does not ignore white space."""
    wrong = graded.answers.loc[graded.answers["correct"] == 0, "written"]

    def differs_only_in_spaces(text: str, accepted: Sequence[str]) -> bool:
        return text not in accepted and text.strip() in {answer.strip() or None for answer in accepted}

    spaced = sum(differs_only_in_spaces(text, items[row].accepted) for row, text in wrong.items())
    if spaced and items[wrong.index[0]].marking:
        yield (
            f"{spaced} of {len(graded.answers)} answers are right apart from the white space around them, "
            "which the task's own metric counts as wrong, as it does in lm-eval"
        )


def on_unfitting_items(scores: pd.DataFrame, items: Sequence[Item], shots: int) -> Iterator[str]:
    """Yield a phrase for each way in which items do not fit the model's window or its tokenizer."""
    count = scores["row"].nunique()
    if "lost" in scores and scores["scored_bytes"].any():
        yield from filter(None, [describe_losses(scores)])
    if cut := scores.loc[scores["truncated"] == 1, "row"].nunique():
        yield f"{cut} of {count} items were cut to fit the model's window"
    if (fewest := scores["shots"].min()) < shots and not items[0].document:
        short = scores.loc[scores["shots"] < shots, "row"].nunique()
        wanted = "1 shot" if shots == 1 else f"{shots} shots"
        yield f"{short} of {count} items got fewer than {wanted}, as few as {fewest}"


def cautions(graded: Graded, items: Sequence[Item], scores: pd.DataFrame, shots: int) -> list[str]:
    """Return every caution about one model's figure on one task.

    `scores` is the table that was graded, and `shots` the number that was asked for.
    """
    phrases: list[str] = []
    by_row, count = {item.row: item for item in items}, len(graded.answers)
    if "found" in graded.answers and graded.metric != BITS:
        phrases += [*unfinished(graded), *wrong_by_spaces(graded, by_row)]
    if items[0].has_choices and graded.metric != BITS:
        chosen, right = (answer_names(graded.answers[column], by_row) for column in ("prediction", "gold"))
        phrases += filter(None, [one_sided(chosen, right)])
        is_top = (logits := graded.logits) == logits.max(-1, keepdims=True)
        if tied := (is_top.sum(-1) > 1).sum():
            phrases.append(f"{tied} of {count} items are exact ties, which go to the first choice")
    return [*phrases, *on_unfitting_items(scores, items, shots)]
