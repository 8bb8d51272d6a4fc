"""The built-in benchmarks against lm-eval's own unchanged task files, on a copy of the hub's data sets."""

import pytest

import senselens
from lm_eval_parity import NAMES, gap, their_scores, write_hub_copy
from tiny_models import kept_model

pytest.importorskip("lm_eval")
LIMIT = 3


@pytest.fixture(scope="module")
def folder():
    return kept_model("llama", max_position_embeddings=4096).folder


@pytest.fixture(scope="module")
def theirs(shared, folder, tmp_path_factory):
    import datasets

    place = tmp_path_factory.mktemp("hub")
    write_hub_copy(shared, place, rows=100)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(place)
        patch.setattr(datasets.config, "HF_DATASETS_CACHE", place / "cache")
        patch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
        yield their_scores(folder, LIMIT, 3, 0)


@pytest.fixture(scope="module")
def model(folder):
    return senselens.load_model(folder)


@pytest.mark.parametrize("shots", [0, 3])
@pytest.mark.parametrize("name", NAMES)
def test_scores_are_lm_evals(theirs, model, name, shots):
    assert gap(model, theirs[shots, name], name, limit=LIMIT, shots=shots) < 5e-3


@pytest.mark.parametrize("other", [{"shot_draw": "fixed"}, {"seed": 1}])
def test_other_shots_give_other_scores(theirs, model, other):
    assert gap(model, theirs[3, "piqa"], "piqa", limit=LIMIT, shots=3, **other) > 0.05


def test_boolqs_own_file_gives_the_passages_of_the_hub(theirs, model, shared):
    assert gap(model, theirs[0, "boolq"], "boolq", limit=LIMIT, data_dir=shared / "data") < 5e-3


def test_a_name_of_lm_eval_points_to_its_key_or_to_our_name():
    for name, hint in [("sciq", "Write {lm_eval: sciq}"), ("arc_easy", "called 'arc-easy'")]:
        with pytest.raises(senselens.UserError, match=hint):
            senselens.load_task(name)
