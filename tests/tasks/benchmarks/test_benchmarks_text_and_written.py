"""WikiText, GSM8K, TriviaQA and NQ-open, built in and through `lm_eval`, against lm-eval itself."""

import json
from pathlib import Path

import pytest
import yaml

import senselens
from lm_eval_parity import write_hub_copy
from lm_eval_writing import TEXT_FIGURES, figures_of, task_file, their_results, written_in
from senselens.scoring.prompts import render
from tiny_models import kept_model

pytest.importorskip("lm_eval")
FORMS = ["{}", " The {}", " {}!", "#### {}.", "It is ${},000", "#### {}\nor 7", " an {} ", ""]


@pytest.fixture(scope="module", autouse=True)
def hub(shared, tmp_path_factory):
    import datasets

    place = tmp_path_factory.mktemp("hub")
    write_hub_copy(shared, place, rows=2 * len(FORMS))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(place)
        patch.setattr(datasets.config, "HF_DATASETS_CACHE", place / "cache")
        patch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
        yield


def models(**config):
    from lm_eval.models.huggingface import HFLM

    folder = kept_model("gpt2", **config).folder
    return senselens.load_model(folder), HFLM(folder, dtype="float32", device="cpu")


def both_ways(name, **settings):
    return senselens.load_task(name, **settings), senselens.load_task(lm_eval=task_file(name), **settings)


def test_wikitext_has_lm_evals_figures(shared):
    ours, theirs = models()
    expected = their_results(theirs, "wikitext", limit=1)[0]
    for task in (
        *both_ways("wikitext", limit=1),
        senselens.load_task("wikitext", limit=1, data_dir=shared / "data"),
    ):
        our_figures = figures_of(senselens.score(ours, task))
        assert [our_figures[x] for x in TEXT_FIGURES] == pytest.approx(
            [expected[f"{x},none"] for x in TEXT_FIGURES], 1e-4
        )


def test_a_model_writes_what_it_writes_in_lm_eval():
    ours, theirs = models()
    expected = [reply for _, reply in their_results(theirs, "nq-open", limit=2, shots=1)[1]]
    for task in both_ways("nq-open", limit=2, shots=1):
        assert written_in(senselens.score(ours, task)) == expected


@pytest.mark.parametrize("name", ["gsm8k", "triviaqa", "nq-open"])
def test_prompts_stop_strings_and_matching_are_lm_evals(name):
    tasks, (ours, theirs), stops = both_ways(name, shots=2), models(max_position_embeddings=2048), []
    texts = [
        form.format(item.accepted[-1].upper()) for form, item in zip(FORMS * 2, tasks[0].items, strict=True)
    ]
    theirs.generate_until = lambda asked: stops.extend(asked[0].args[1]["until"]) or texts
    expected, samples = their_results(theirs, name, shots=2)
    rates = [value for key, value in expected.items() if key.startswith("exact_match,")]
    assert all(0 < rate < 1 for rate in rates)
    for task in tasks:
        assert [render(item)[0].context for item in task.items] == [prompt for prompt, _ in samples]
        assert list(task.items[0].writing.stops) == stops
        scores = senselens.score(ours, task, generate=False).assign(kind="written", hit_limit=0)
        scores["written"], scores["matching"] = list(map(json.dumps, texts)), task.items[0].matching
        scores["accepted"] = [json.dumps(item.accepted) for item in task.items]
        assert list(figures_of(scores).drop("bits_per_byte")) == pytest.approx(rates)


def changed_task(name, **changes):
    Path(name).write_text(yaml.safe_dump({"include": task_file("triviaqa"), "task": "changed", **changes}))
    return senselens.load_task(lm_eval=name, limit=2)


def test_a_metric_that_is_no_mean_has_a_figure_and_no_interval():
    task = changed_task("chrf.yaml", metric_list=[{"metric": "chrf"}], doc_to_target="{{answer.value}}")
    summary = senselens.summarise(senselens.score(models()[0], task)).set_index("metric")
    assert list(summary.index) == ["bits_per_byte", "chrf"] and summary.loc["chrf"].isna().sum() == 2


def test_a_task_that_runs_the_models_code_is_refused():
    with pytest.raises(senselens.UserError, match="runs code that the model wrote"):
        changed_task("code.yaml", unsafe_code=True)
    Path("sums.py").write_text("def grade(doc, results):\n    return {'acc': eval(results[0]) == 4}\n")
    Path("sums.yaml").write_text(f"include: {task_file('triviaqa')}\nprocess_results: !function sums.grade\n")
    with pytest.raises(senselens.UserError, match="runs code that the model wrote"):
        senselens.load_task(lm_eval="sums.yaml")
