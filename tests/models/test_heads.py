"""Switching attention heads off."""

from dataclasses import replace

import numpy as np
import pytest

from senselens.errors import UserError
from senselens.models.heads import output_projections
from senselens.models.load import load
from senselens.scoring.scorer import local_scorer
from tiny_models import FAMILIES, kept_model, question


def scores(model):
    return local_scorer(model).score([question("The ice in the glass is", "cold", "on fire")])[0].scores


@pytest.mark.parametrize("family", FAMILIES)
def test_a_head_that_is_off_passes_nothing_on(family):
    by_hand = load(kept_model(family))
    whole, weight = scores(by_hand), output_projections(by_hand.network)[1].weight.data
    (weight.t() if family == "gpt2" else weight)[:, 16:24] = 0
    expected = scores(by_hand)
    assert scores(load(replace(kept_model(family), heads_off=((1, 2),)))) == pytest.approx(expected, abs=1e-5)
    assert np.abs(whole - expected).max() > 0.01


@pytest.mark.parametrize("head", [(2, 0), (0, 4), (-1, 0)])
def test_a_head_that_does_not_exist_is_refused(head):
    with pytest.raises(UserError, match="2 layers of 4 heads"):
        load(replace(kept_model("gpt2"), heads_off=(head,)))
