"""What the robustness, attention, pruning and probing tables say, in plain sentences.

These tables have no paired tests, so the sentences go by whether 95% intervals overlap.
"""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import pandas as pd

from senselens.reporting.findings import Finding
from senselens.reporting.results import Results
from senselens.reporting.wording import counted, estimate, interval, listed, percent, with_series

PROBES = {"s_p1": "which statements are useful", "s_p2": "their height in the tree"}
# A probe is measured against a few draws of random weights or shuffled labels, too few to show all their
# spread. They alone move an untrained model's score by up to about this much.
PROBE_NOISE = 0.1


class Harm(NamedTuple):
    """The methods under which one model keeps the fewest of its right answers."""

    worst: list[Any]  # several if they tie
    others: list[Any]

    @property
    def clear(self) -> bool:
        top = self.worst[0].kept_if_correct_high
        apart = all(top < line.kept_if_correct_low for line in self.others)
        return len(self.worst) == 1 and bool(self.others) and apart


def harm(lines: pd.DataFrame) -> Harm:
    least = lines["kept_if_correct"] == lines["kept_if_correct"].min()
    return Harm(list(lines[least].itertuples()), list(lines[~least].itertuples()))


def kept(line: Any) -> str:
    return (
        f"{estimate(line, 'kept_if_correct', unit='%')} of {counted(line.n_correct_before, 'right answer')}"
    )


def harm_sentence(found: Harm) -> str:
    line, methods = found.worst[0], listed(line.method for line in found.worst)
    if line.kept_if_correct == 1:
        return f"{line.series} keeps all its right answers under {methods}."
    if len(found.worst) > 1:
        return f"{methods} hurt {line.series} equally: it keeps {percent(line.kept_if_correct)} under each."
    if not found.others:
        return f"{line.series} keeps {kept(line)} under {methods}, the only such method."
    if found.clear:
        return f"{methods} hurts {line.series} most, beyond noise: it keeps {kept(line)}."
    return (
        f"the intervals cannot tell which method hurts {line.series} most; "
        f"it keeps least under {methods}, {kept(line)}."
    )


def where_it_stays(lines: pd.DataFrame) -> Iterator[str]:
    found = [harm(own) for _, own in lines.groupby("model", sort=False)]
    if len(found) <= 2:
        yield " Also, ".join(map(harm_sentence, found))
        return
    ranked = [each for each in found if len(each.worst) == 1 and each.others]
    if tally := Counter(each.worst[0].method for each in ranked).most_common():
        clear = Counter(each.worst[0].method for each in ranked if each.clear)
        method, count = tally[0]
        if len(tally) > 1 and tally[1][1] == count:
            yield f"no one method hurts most across the {len(found)} models."
        else:
            yield (
                f"{method} hurts most for {count} of {len(found)} models, "
                f"and the intervals set it apart for {clear[method] or 'none'} of them."
            )
    lowest = min((each.worst[0] for each in found), key=lambda line: line.kept_if_correct)
    opening = "The" if tally else "the"
    yield f"{opening} lowest rate: {lowest.series} keeps {kept(lowest)} under {lowest.method}."


def span(values: pd.Series) -> str:
    return " to ".join(dict.fromkeys(map(percent, (values.min(), values.max()))))


def robustness(results: Results) -> Iterator[Finding]:
    for task, lines in with_series(results.tables["robustness"]).groupby("task", sort=False):
        known = lines.dropna(subset="kept_if_correct")
        stays, flips = (known[known["answer"] == answer] for answer in ("same", "flipped"))
        sentences = []
        if len(stays):
            sentences.append(f"Where the answer should stay, {' '.join(where_it_stays(stays))}")
        elif len(same := lines[lines["answer"] == "same"]):
            sentences.append(
                f"Where the answer should stay, the choice stays in {span(same['same_answer'])} of pairs."
            )
        if len(flips):
            sentences.append(
                f"Where it flips ({listed(flips['method'].unique())}), "
                f"{span(flips['kept_if_correct'])} of right answers follow it."
            )
        if len(unknown := lines[lines["answer"] == "unknown"]):
            sentences.append(
                f"Where the new answer is unknown ({listed(unknown['method'].unique())}), "
                f"the choice changes in {span(1 - unknown['same_answer'])} of pairs."
            )
        if sentences:
            yield Finding(task, " ".join(sentences))


def top_head(heads: pd.DataFrame, score: str) -> str:
    if heads[score].isna().all():
        return "n/a"
    top = heads.loc[heads[score].idxmax()]
    return f"{top['layer']}.{top['head']} ({top[score]:.2f})"


def attention(results: Results) -> Iterator[Finding]:
    for model, heads in results.tables["heads"].groupby("model", sort=False):
        yield Finding(
            model,
            f"Of {counted(len(heads), 'head')}, head {top_head(heads, 'induction')} scores highest for "
            f"induction, and head {top_head(heads, 'previous_token')} for the previous token.",
        )


def halfway(points: pd.DataFrame) -> pd.DataFrame:
    """Each order's point at the fraction nearest to one half."""
    fraction = min(points["fraction"], key=lambda fraction: (fraction == 0, abs(fraction - 0.5)))
    return points[points["fraction"] == fraction]


def pruning(results: Results) -> Iterator[Finding]:
    for (task, model), points in with_series(results.tables["pruning"]).groupby(
        ["task", "series"], sort=False
    ):
        ranked = list(halfway(points).sort_values("accuracy", kind="stable").itertuples())
        worst, best, whole = ranked[0], ranked[-1], points.loc[points["fraction"] == 0, "accuracy"]
        low, high = (interval(line.accuracy, line.low, line.high, unit="%") for line in (worst, best))
        text = f"With {worst.fraction:.0%} of heads off, {model} gets {low}"
        if worst.accuracy == best.accuracy:
            text += " in every order." if len(ranked) > 1 else f" in the {worst.order} order."
        else:
            verdict = "do not overlap" if worst.high < best.low else "overlap, so the gap may be noise"
            if worst.high < best.low and worst.accuracy_max >= best.accuracy_min:
                verdict += ", but a random draw reaches the other order, so the gap may be luck"
            text += f" at worst ({worst.order}) and {high} at best ({best.order}); the intervals {verdict}."
        yield Finding(
            task, text + (f" With all heads it gets {percent(whole.iloc[0])}." if len(whole) else "")
        )


def probe_sentence(lines: pd.DataFrame, score: str) -> str:
    defined = lines.dropna(subset=score)
    # What position and length alone can earn is no evidence.
    floor = defined[f"{score}_control"].clip(lower=PROBE_NOISE).fillna(PROBE_NOISE)
    above = int((defined[f"{score}_low"] > floor).sum())
    if defined.empty:
        return f"{score} is undefined."
    if len(lines) == 1:
        value = estimate(next(defined.itertuples()), score, ".2f", 1)
        verb = "shows" if above else "does not clearly show"
        return f"Attention {verb} {PROBES[score]}: {score} is {value}."
    return (
        f"Attention shows {PROBES[score]} in {above} of {counted(len(defined), 'task')}: "
        f"{score} runs from {defined[score].min():z.2f} to {defined[score].max():z.2f}."
    )


def probing(results: Results) -> Iterator[Finding]:
    table = with_series(results.tables["probing"])
    for (family, model), lines in table.groupby(["family", "series"], sort=False):
        sentences = [probe_sentence(lines, score) for score in PROBES]
        for score in PROBES:
            if len(leaks := lines[lines[f"{score}_control_low"] > PROBE_NOISE]):
                sentences.append(
                    f"On {listed(leaks['task'])} position and length leak: alone they give {score} "
                    f"up to {leaks[f'{score}_control'].max():.2f}."
                )
        yield Finding(
            f"{model} on {lines['task'].iloc[0] if len(lines) == 1 else family}", " ".join(sentences)
        )
