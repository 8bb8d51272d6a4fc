"""The page that explains one answer. It has no script, and needs no other file."""

from collections.abc import Iterator, Sequence
from string import ascii_uppercase

from scipy.special import softmax

from senselens.items import Item
from senselens.report.section import questions_address, render_html

from .explanation import Explanation, Piece

RARE = -7.0  # a log-probability: less than one in a thousand
LEAST_SCALE = 0.25  # nats. No colour scale is finer, so that noise does not look like an effect
METRICS = {
    "acc": "the sum of a choice's log-probabilities, which tends to be lower for a longer choice",
    "acc_norm": "a choice's log-likelihood per character, times the mean length of the choices",
    "acc_pmi": "a choice's log-likelihood, minus its log-likelihood without the question",
}


def letter(choice: int) -> str:
    """Return a choice's letter, or its number if it comes after Z."""
    return ascii_uppercase[choice] if choice < len(ascii_uppercase) else str(choice + 1)


def quoted(text: str) -> str:
    """Return the text in quotation marks, cut to 60 characters."""
    text = text.strip()
    return f"“{text if len(text) <= 60 else text[:59].rstrip() + '…'}”"


def costly_token(explanation: Explanation, ahead: int, behind: int) -> Piece | None:
    """Return the one token that made the choice `behind` lose, if there is one.

    It is rare, costs more than the margin, and costs clearly more than any token of the choice `ahead`.
    """
    margin = explanation.margin
    if not explanation.tokens or not explanation.scores_text or explanation.metric != "acc":
        return None
    winner, loser = explanation.tokens[ahead], explanation.tokens[behind]
    winners_lowest, winners_texts = (
        min(token.value or 0 for token in winner),
        {token.text for token in winner},
    )
    bound = min(RARE, -abs(margin), winners_lowest - abs(margin) / 2)
    costly = [token for token in loser if token.text not in winners_texts and (token.value or 0) < bound]
    return min(costly, key=lambda token: token.value or 0, default=None) if len(loser) > 1 else None


def sentences(item: Item, explanation: Explanation) -> Iterator[str]:
    """Yield the summary of one model: its answer, its lead, and the token and word that matter most."""

    def name(choice: int) -> str:
        return f"{letter(choice)}, {quoted(item.options[choice])}"

    margin, verdict = explanation.margin, ""
    sign = 1 if margin >= 0 else -1
    ahead, behind = explanation.contest.choices[::sign]
    if item.gold == explanation.chosen:
        verdict = ", which is right"
    elif item.gold is not None:
        verdict = f", but the right answer is {name(item.gold)}"
    yield f"{explanation.model} chose {name(explanation.chosen)}{verdict}."
    yield f"It puts {letter(ahead)} ahead of {letter(behind)} by {abs(margin):.2f} nats."
    if token := costly_token(explanation, ahead, behind):
        yield (
            f"The token {quoted(token.text)} alone costs {letter(behind)} {-(token.value or 0):.1f} nats, "
            "more than that lead."
        )
    if words := [word for word in explanation.words if word.value is not None]:
        word = max(words, key=lambda word: sign * (word.value or 0))
        lead_without = sign * (margin - (word.value or 0))
        if lead_without < 0:
            yield (
                f"Without {quoted(word.text)} in the question, {letter(behind)} would be ahead of "
                f"{letter(ahead)}."
            )
        else:
            yield (
                f"Whichever word of the question is left out, {letter(ahead)} stays ahead by at least "
                f"{lead_without:.2f} nats."
            )


def scale_of(values: Sequence[float | None]) -> float:
    """Return the size in nats that gets the full colour, or the longest bar."""
    return max([LEAST_SCALE, *(abs(value) for value in values if value is not None)])


def render_page(task: str, item: Item, models: Sequence[Explanation], report: str = "") -> str:
    """Return the page on one item, for one model or two. `report` is the report's address from there.

    Colours share one scale across the models. The logit lens does not, since early layers can be far off.
    """
    names = dict(zip(("model", "other"), (explanation.model for explanation in models), strict=False))
    tokens = [token for explanation in models for choice in explanation.tokens for token in choice]
    return render_html(
        __file__,
        task=task,
        item=item,
        back=report and report + questions_address(task=task, search=f"row {item.row}", **names),
        models=models,
        letter=letter,
        sentences=[list(sentences(item, explanation)) for explanation in models],
        metrics=METRICS,
        confidences=[
            softmax(explanation.contest.ranking.logits(explanation.scores)) for explanation in models
        ],
        word_scale=scale_of([word.value for explanation in models for word in explanation.words]),
        token_scale=max(-RARE, scale_of([token.value for token in tokens])),
        scale_of=scale_of,
    )
