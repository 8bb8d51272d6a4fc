"""All of WikiText, and what a real model writes, against lm-eval's own task files: `make test-writing`.

It needs the benchmarks in ../shared, and downloads one model.
"""

import time

import pytest
from lm_eval.models.huggingface import HFLM

import senselens
from lm_eval_parity import write_hub_copy
from lm_eval_writing import TEXT_FIGURES, figures_of, their_results, written_in
from tiny_models import kept_model

MODEL, ITEMS = "HuggingFaceTB/SmolLM2-135M", 40


@pytest.fixture(scope="module", autouse=True)
def hub(shared, tmp_path_factory):
    write_hub_copy(shared, place := tmp_path_factory.mktemp("hub"))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(place)
        yield


def both(name, model, limit=None):
    """Our scores, and lm-eval's figures and replies."""
    model, started = senselens.load_model(model), time.process_time()
    scores, between = senselens.score(model, senselens.load_task(name, limit=limit)), time.process_time()
    theirs = their_results(
        HFLM(model.resolved.folder, dtype="float32", device="cpu", batch_size=4), name, limit
    )
    print(f"{name}: {between - started:.0f} s here, and {time.process_time() - between:.0f} s in lm-eval")
    print(figures_of(scores).to_dict(), theirs[0])
    return scores, *theirs


def test_wikitext_has_lm_evals_three_figures():
    scores, expected, _ = both("wikitext", kept_model("gpt2").folder)
    assert (round(scores["scored_bytes"].sum()), round(scores["words"].sum())) == (1_290_527, 241_335)
    assert list(figures_of(scores)[list(TEXT_FIGURES)]) == pytest.approx(
        [expected[f"{name},none"] for name in TEXT_FIGURES], rel=1e-4
    )


@pytest.mark.parametrize("name", ["triviaqa", "nq-open", "gsm8k"])
def test_a_real_model_writes_what_it_writes_in_lm_eval(name):
    """One answer may differ, because rounding decides between two tokens that are nearly tied."""
    scores, _, samples = both(name, MODEL, ITEMS)
    differing = [(a, b) for a, (_, b) in zip(written_in(scores), samples, strict=True) if a != b]
    print(f"{len(differing)} of {ITEMS} answers differ: {differing}")
    assert len(differing) <= 1
