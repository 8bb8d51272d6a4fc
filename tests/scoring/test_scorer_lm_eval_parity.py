"""Scores against those that lm-eval 0.4.13 gave for the same weights and questions."""

import pandas as pd
import pytest
from lm_eval_scores import FAMILIES, ROWS, STORED, save_fixed_model

import senselens


@pytest.mark.parametrize("family", FAMILIES)
def test_the_starter_tasks_get_lm_evals_scores(tmp_path, family):
    model, stored = senselens.load_model(save_fixed_model(tmp_path, family)), pd.read_csv(STORED)
    for task in ("starter-choice", "starter-blank", "starter-yesno"):
        expected = stored[(stored["family"] == family) & (stored["task"] == task)]
        scores = senselens.score(model, senselens.load_task(task, limit=ROWS))
        assert list(scores["score"]) == pytest.approx(list(expected["score"]), abs=5e-4)
