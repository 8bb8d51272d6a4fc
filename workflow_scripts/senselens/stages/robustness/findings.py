"""What the robustness table says, in sentences. It has no paired tests, so these compare intervals."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import pandas as pd

from senselens.report.results import Results
from senselens.report.section import Finding
from senselens.report.wording import counted, estimate, listed, percent, with_series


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


def findings(results: Results) -> Iterator[Finding]:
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
