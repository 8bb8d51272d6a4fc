"""Each request is scored once, and a cached score never serves another model."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from senselens.engines import local
from senselens.engines.server import ServerEngine
from senselens.errors import UserError
from senselens.models.served import PROBES
from senselens.scoring.opening import open_scorer
from tiny_models import kept_model, question

ITEMS = [question(f"Is {row} a number?", "yes", "not at all", row=row) for row in range(10)]


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SENSELENS_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def scores(scorer, items=ITEMS, **options):
    return np.concatenate([result.scores for result in scorer.score(items, **options)])


def computed(resolved=None, items=ITEMS, precision="float32", **options):
    scorer = open_scorer(resolved or kept_model("gpt2"), precision)
    scores(scorer, items, **options)
    return scorer.computed


def test_only_new_and_edited_items_are_scored():
    first = scores(open_scorer(kept_model("gpt2")), ITEMS[:6])
    assert computed() == 2 * 4
    assert computed(items=[*ITEMS[:9], question("Is it  a number?", "yes", "not at all")]) == 2
    assert np.array_equal(scores(open_scorer(kept_model("gpt2")), ITEMS[:6]), first)


def test_other_weights_precision_or_heads_share_nothing():
    computed()
    assert computed(kept_model("gpt2", seed=1)) == 20
    assert computed(precision="bfloat16") == 20
    assert computed(replace(kept_model("gpt2"), heads_off=((0, 0),))) == 20
    assert computed(heads_off=[(1, 0)]) == 20
    assert computed(replace(kept_model("gpt2"), name="the same under another name")) == 0


def test_an_interrupted_job_carries_on(monkeypatch):
    monkeypatch.setattr(local, "GROUP", 4)
    with pytest.raises(UserError, match="has no tokens"):
        computed(items=[*ITEMS[:8], question("So", "", "no", space="")])
    assert computed() == 2 * 2


def test_the_cache_may_be_damaged_deleted_or_switched_off(cache, monkeypatch):
    expected = scores(open_scorer(kept_model("gpt2")))
    (path,) = cache.glob("[!t]*/*.parquet")  # and not the tokens
    path.write_bytes(path.read_bytes().replace(expected[3].tobytes(), np.float64(-1).tobytes()))
    scorer = open_scorer(kept_model("gpt2"))
    assert scores(scorer) == pytest.approx(expected, abs=1e-5) and scorer.computed == 20
    shutil.rmtree(cache)
    assert computed() == 20
    monkeypatch.setenv("SENSELENS_CACHE", "")
    assert computed() == 20


def test_a_server_that_fails_half_way_is_asked_only_for_the_rest(server, monkeypatch):
    monkeypatch.setattr(ServerEngine, "group", 8)
    model, server.faults = server.fetched(), [200] * (3 * 8 + 2 * len(PROBES)) + [400] * 2
    with pytest.raises(UserError, match="Row 8"):
        computed(model)
    server.faults = []
    assert computed(model) == 2 * 2


@pytest.mark.parametrize(("noise", "growth"), [(0, 1.02), (0.03, 1.3)])
def test_a_servers_scores_outlast_its_rounding_but_not_new_weights(server, noise, growth):
    server.noise = noise
    assert computed(server.fetched(), ITEMS[:2]) == 4
    assert computed(server.fetched(), ITEMS[:3]) == 2
    server.network.transformer.ln_f.weight.data *= growth
    assert computed(server.fetched(), ITEMS[:3]) == 6


def test_scores_of_weights_that_arrive_during_a_job_are_not_kept(server):
    model, weight = server.fetched(), server.network.transformer.ln_f.weight
    computed(model, ITEMS[:3])
    weight.data *= 2
    with pytest.raises(UserError, match="no longer gives the scores"):
        computed(model, ITEMS[:5])
    weight.data /= 2
    served_scores, local_scores = (
        scores(open_scorer(x), ITEMS[:5]) for x in (server.fetched(), server.resolved)
    )
    assert served_scores == pytest.approx(local_scores, abs=2e-4)
