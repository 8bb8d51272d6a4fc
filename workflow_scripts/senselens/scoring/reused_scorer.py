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
from senselens.scoring.opening import open_scorer
from senselens.scoring.scorer import Scorer
from senselens.scoring.workers import useful_workers


class LoadedScorer(NamedTuple):
    resolved: ResolvedModel
    precision: Precision
    scorer: Scorer
    warnings: list[str]  # that loading gave. They belong to every result of the model.


LAST_LOADED: ContextVar[list[LoadedScorer] | None] = ContextVar("the last scorer", default=None)


@contextmanager
def reusing_scorer() -> Iterator[None]:
    """Let `reused_or_new_scorer` reuse the model that it loaded last, inside the block."""
    before = LAST_LOADED.set([])
    try:
        yield
    finally:
        LAST_LOADED.reset(before)


def new_scorer(resolved: ResolvedModel, precision: Precision) -> Scorer:
    started = time.perf_counter()
    scorer = open_scorer(resolved, precision)
    scorer.workers = useful_workers(resolved, scorer.engine)
    print(f"Opened {resolved.name} in {time.perf_counter() - started:.0f} s.")
    return scorer


def reused_or_new_scorer(resolved: ResolvedModel, precision: Precision) -> Scorer:
    """Return the model's scorer. Inside `reusing_scorer`, that is the last one if the model is the same."""
    if (last := LAST_LOADED.get()) is None:
        return new_scorer(resolved, precision)
    if last and (last[0].resolved, last[0].precision) == (resolved, precision):
        for text in last[0].warnings:
            warn(text)
        return last[0].scorer
    if last:  # A fine-tuned model uses its blend only on its own task. Two copies may not fit the memory.
        last.clear()
        gc.collect()
    earlier_warnings = len(WARNINGS)
    scorer = new_scorer(resolved, precision)
    last.append(LoadedScorer(resolved, precision, scorer, WARNINGS[earlier_warnings:]))
    return scorer
