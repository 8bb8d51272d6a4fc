"""Written answers on a task of lm-eval, marked by that task's own filters and metrics.

So making the tables needs lm-eval and the task's data too.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from numbers import Real
from types import SimpleNamespace
from typing import Any

import numpy as np

from senselens.errors import UserError, cause_of
from senselens.scoring.matching import Marks
from senselens.tasks.lm_eval_tasks import accepted_answers, load_tasks

NOT_FOUND = "[invalid]"  # what lm-eval's filters give
loaded = cache(load_tasks)


def filtered(task: Any, documents: Sequence[Any], texts: Sequence[str]) -> Iterator[tuple[str, list[Any]]]:
    """What each filter makes of the texts, with the ending of its metrics' names. The first has none."""
    answers = [
        SimpleNamespace(resps=[text] * task.config.repeats, doc=document, filtered_resps={})
        for document, text in zip(documents, texts, strict=True)
    ]
    for place, own in enumerate(task._filters):
        own.apply(answers)
        yield f",{own.name}" if place else "", [answer.filtered_resps[own.name] for answer in answers]


def is_rate(task: Any, metric: str, values: Sequence[Any]) -> bool:
    """Whether the metric is a mean of values from 0 to 1, of which more is better."""
    total = getattr(task.aggregation().get(metric), "__name__", "mean")
    is_share = all(isinstance(x, Real | np.bool_) and 0 <= float(x) <= 1 for x in values)
    return total in ("mean", "nanmean") and task.higher_is_better().get(metric) is not False and is_share


def mark_member(task: Any, rows: Sequence[int], written: Sequence[str]) -> Marks:
    every, marks = task.eval_docs, Marks([], {}, {})
    documents = [every[row] for row in rows]
    # The right answer shows a metric's scale, even where the model gets 0 for every item.
    asked = [*documents, documents[0]]
    for ending, answers in filtered(task, asked, [*written, accepted_answers(task, documents[0])[0]]):
        *results, best = (task.process_results(x, [y]) for x, y in zip(asked, answers, strict=True))
        if not ending:
            marks.found.extend("" if x == NOT_FOUND else str(x).strip() for x in answers[:-1])
        for metric in dict.fromkeys(name for result in results for name in result):
            values = [result[metric] for result in results if metric in result]
            if len(values) == len(rows) and is_rate(task, metric, [*values, best.get(metric, 0)]):
                marks.rates[metric + ending] = list(map(float, values))
            else:
                marks.totals[metric + ending] = float(task.aggregation().get(metric, np.mean)(values))
    return marks


def mark_by_lm_eval(name: str, rows: Sequence[int], written: Sequence[str]) -> Marks:
    """`rows` are in order. A group has the rates that all its members have, and each member's totals."""
    tasks, parts, first = loaded(name)[0], dict[str, Marks](), 0
    for member, task in tasks.items():
        span = range(first, first := first + len(task.eval_docs))
        if own := {row - span.start: text for row, text in zip(rows, written, strict=True) if row in span}:
            try:
                parts[member] = mark_member(task, list(own), list(own.values()))
            except Exception as error:  # from the task's own code
                raise UserError(
                    f"lm-eval could not grade the answers on {member}: {cause_of(error)}"
                ) from None
    shared = [x for x in next(iter(parts.values())).rates if all(x in own.rates for own in parts.values())]
    return Marks(
        [answer for own in parts.values() for answer in own.found],
        {metric: [value for own in parts.values() for value in own.rates[metric]] for metric in shared},
        {
            f"{metric},{member}" if len(tasks) > 1 else metric: value
            for member, own in parts.items()
            for metric, value in own.totals.items()
        },
    )
