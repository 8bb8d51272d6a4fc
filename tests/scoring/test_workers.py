"""Forked workers give what one process gives."""

import os
import sys

import pytest
import torch

from senselens.errors import UserError
from senselens.models.load import load
from senselens.scoring.scorer import local_scorer
from senselens.scoring.workers import in_workers, useful_workers
from tiny_models import kept_model, question

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only there are workers forked")
ITEMS = [question(f"Is {n} big?", "yes", "not so", row=n) for n in range(9)]


def scorer_with(workers):
    scorer = local_scorer(load(kept_model("gpt2")))
    scorer.engine.group, scorer.workers = 2, workers
    return scorer


def test_workers_give_the_same_scores_in_the_same_order_and_count_their_requests():
    alone, shared = scorer_with(1), scorer_with(2)
    expected = [result.scores.tolist() for result in alone.score(ITEMS)]
    assert [result.scores.tolist() for result in shared.score(ITEMS)] == expected
    assert shared.computed == alone.computed == 18
    assert len({os.getpid(), *in_workers(lambda _: os.getpid(), range(4), 2)}) == 3


def test_bad_input_in_a_worker_keeps_its_message():
    with pytest.raises(UserError, match=r"^Row 9: a choice has no tokens .* Fill it in\.$"):
        scorer_with(2).score([*ITEMS, question("Is it?", "", "no", row=9, space="")])


def test_only_a_narrow_model_gets_workers(monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 4)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(3))
    engine = scorer_with(1).engine
    assert useful_workers(engine.model.resolved, engine) == 3
    engine.model.config.hidden_size = 768
    assert useful_workers(engine.model.resolved, engine) == 1
