"""Keeps a loaded model from one scoring step to the next, while a joint job runs them in one process."""

import gc
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from senselens.errors import WARNINGS, warn
from senselens.models.resolved import ResolvedModel
from senselens.models.spec import Precision
from senselens.scoring.scorer import Scorer, open_scorer
from senselens.scoring.workers import useful_workers


class Kept(NamedTuple):
    resolved: ResolvedModel
    precision: Precision
    scorer: Scorer
    warnings: list[str]  # that loading gave. They belong to every result of the model.


KEPT: ContextVar[list[Kept] | None] = ContextVar("the last scorer, if it is kept", default=None)


@contextmanager
def keeping_scorer() -> Iterator[None]:
    """In this block, `kept_or_new_scorer` loads a model only if it is not the one that it loaded last."""
    before = KEPT.set([])
    try:
        yield
    finally:
        KEPT.reset(before)


def new_scorer(resolved: ResolvedModel, precision: Precision) -> Scorer:
    started = time.perf_counter()
    scorer = open_scorer(resolved, precision)
    scorer.workers = useful_workers(resolved, scorer.engine)
    print(f"Opened {resolved.name} in {time.perf_counter() - started:.0f} s.")
    return scorer


def kept_or_new_scorer(resolved: ResolvedModel, precision: Precision) -> Scorer:
    if (kept := KEPT.get()) is None:
        return new_scorer(resolved, precision)
    if kept and (kept[0].resolved, kept[0].precision) == (resolved, precision):
        for text in kept[0].warnings:
            warn(text)
        return kept[0].scorer
    if kept:  # A fine-tuned model uses its blend only on its own task. Two copies may not fit the memory.
        kept.clear()
        gc.collect()
    earlier_warnings = len(WARNINGS)
    scorer = new_scorer(resolved, precision)
    kept.append(Kept(resolved, precision, scorer, WARNINGS[earlier_warnings:]))
    return scorer
