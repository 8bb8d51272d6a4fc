"""The code of an lm-eval task runs with lm-eval's seeds, marks each answer once, and loses no metric."""

import json
import random
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from tokenizers import normalizers

import senselens
from senselens.errors import WARNINGS
from senselens.files import read_csv, write_csv, write_jsonl
from senselens.items import GenerationSettings, read_items, write_items
from senselens.scoring import lm_eval_marks
from senselens.scoring.lm_eval_marks import with_marks
from tiny_models import kept_model

lm_eval = pytest.importorskip("lm_eval")
ROWS = [{"q": f"Which is {n}?", "c": [f"ice {n}", "é" * (1 + n % 3)], "g": n % 2} for n in range(12)]
FUNCTIONS = """
import random
import numpy as np
from lm_eval.api.instance import Instance
from lm_eval.api.task import ConfigurableTask

def by_python(rows):
    return rows.map(lambda row: {"key": random.choice("ABCD")})

def by_numpy(rows):
    return rows.map(lambda row: {"key": str(np.random.choice(list("ABCD")))})

def by_lot(row, results):
    return {"luck": random.random(), "percent": 100 * (results[0] == row["q"])}

class Listed(ConfigurableTask):
    requests = 1

    def __init__(self, config):
        super().__init__(config={key: value for key, value in config.items() if key != "class"})

    def construct_requests(self, doc, ctx, **options):
        return [super().construct_requests(doc, ctx, **options)] * self.requests

class Twice(Listed):
    requests = 2
"""
CHOICES = {"output_type": "multiple_choice", "doc_to_choice": "c", "doc_to_target": "g"}


@pytest.fixture(scope="module", autouse=True)
def folder(tmp_path_factory):
    import datasets

    folder = tmp_path_factory.mktemp("marks")
    write_jsonl(folder / "rows.jsonl", ROWS)
    (folder / "functions.py").write_text(FUNCTIONS)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setattr(datasets.config, "HF_DATASETS_CACHE", folder / "cache")
        patch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
        yield folder


@pytest.fixture(scope="module")
def model():
    return senselens.load_model(kept_model("gpt2").folder)


def task_file(name, functions=None, metrics=("exact_match",), data="rows.jsonl", **keys):
    task = {
        "task": name,
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": data}},
        "test_split": "test",
        "output_type": "generate_until",
        "generation_kwargs": {"until": ["\n"], "max_gen_toks": 2},
        "doc_to_text": "{{q}}",
        "doc_to_target": "{{q}}",
        "metric_list": [x if isinstance(x, dict) else {"metric": x} for x in metrics],
    } | keys
    if task["output_type"] != "generate_until":
        del task["generation_kwargs"]
    lines = [f"{key}: !function functions.{function}\n" for key, function in (functions or {}).items()]
    Path(f"{name}.yaml").write_text(yaml.safe_dump(task) + "".join(lines))
    return f"{name}.yaml"


def by_lm_eval(path):
    from lm_eval.models.huggingface import HFLM
    from lm_eval.tasks import TaskManager

    theirs, manager = HFLM(kept_model("gpt2").folder, device="cpu"), TaskManager(include_defaults=False)
    return lm_eval.simple_evaluate(theirs, tasks=[path], task_manager=manager, bootstrap_iters=0)


def figures(scores):
    return senselens.summarise(scores).set_index("metric")["value"]


def answered(model, task, texts):
    """Return the scores of a model that wrote these texts, as the step that scores would write them."""
    return with_marks(senselens.score(model, task).assign(written=list(map(json.dumps, texts))), task.items)


@pytest.mark.parametrize("function", ["by_python", "by_numpy"])
def test_shuffled_rows_are_lm_evals_whatever_ran_before(function):
    from lm_eval.tasks import TaskManager

    def keys(data):
        path = task_file(function, {"process_docs": function}, data=data, doc_to_target="{{key}}")
        return path, [item.accepted[0] for item in senselens.load_task(lm_eval=path).items]

    path, first = keys("rows.jsonl")
    assert first == [sample["target"] for sample in by_lm_eval(path)["samples"][function]]
    write_jsonl(Path("copy.jsonl"), ROWS)
    path = task_file(function, {"process_docs": function}, data="copy.jsonl", doc_to_target="{{key}}")
    random.seed(5), np.random.seed(5)
    TaskManager(include_defaults=False).load([path])  # leaves other keys in the cache of `datasets`
    states = random.getstate(), np.random.get_state()[2], torch.get_rng_state().tolist()
    assert keys("copy.jsonl")[1] == first
    assert states == (random.getstate(), np.random.get_state()[2], torch.get_rng_state().tolist())


def test_answers_are_marked_by_the_rows_that_the_items_keep_and_only_once(model, monkeypatch):
    write_jsonl(Path("gone.jsonl"), ROWS)
    path = task_file("gone", {"process_docs": "by_python"}, data="gone.jsonl", doc_to_target="{{key}}")
    task = senselens.load_task(lm_eval=path)
    write_items(Path("items.jsonl"), task.items)
    assert read_items(Path("items.jsonl")) == task.items
    Path("gone.jsonl").unlink()
    write_csv(Path("scores.csv"), answered(model, task, [item.accepted[0] for item in task.items]))
    monkeypatch.setattr(lm_eval_marks, "task_of", None)
    assert figures(read_csv(Path("scores.csv"))[::-1])["exact_match"] == 1


def test_a_table_without_its_marks_is_marked_again_unless_the_data_have_changed(model):
    write_jsonl(Path("later.jsonl"), ROWS)
    task = senselens.load_task(lm_eval=task_file("later", data="later.jsonl"))
    scores = answered(model, task, [row["q"] for row in ROWS])
    assert figures(scores.drop(columns="marks"))["exact_match"] == 1
    scores.loc[:2, "written"] = '"wrong"'
    assert figures(scores)["exact_match"] == 0.75
    write_jsonl(Path("later.jsonl"), ROWS[::-1])
    with pytest.raises(senselens.UserError, match=r"row 0 .* has another right answer"):
        figures(scores)


def test_a_mark_that_is_drawn_by_lot_does_not_depend_on_the_other_items(model):
    metrics = [
        {"metric": name, "aggregation": "mean", "higher_is_better": True} for name in ("luck", "percent")
    ]
    path = task_file("lots", {"process_results": "by_lot"}, metrics)
    whole, sample = (senselens.score(model, senselens.load_task(lm_eval=path, sample=x)) for x in (None, 3))
    assert list(sample["marks"]) == list(whole["marks"][sample["row"]])
    assert senselens.summarise(whole).set_index("metric")["low"].isna().to_dict() == {
        "luck": False,
        "bits_per_byte": False,
        "percent": True,  # which is no rate, though the model gets 0 for every item
    }


def test_ifeval_gives_one_figure_and_all_its_metrics(model, monkeypatch):
    pytest.importorskip("langdetect")
    monkeypatch.setenv("LOCAL_RANK", "1")  # or it would try to download nltk's data
    instructions = ["language:response_language", "punctuation:no_comma"]
    arguments = [{"language": "en"}, {"language": None}]
    rows = [
        {"key": n, "prompt": f"Greet {n}.", "instruction_id_list": instructions, "kwargs": arguments}
        for n in range(20)
    ]
    write_jsonl(Path("ifeval.jsonl"), rows)
    source = {"dataset_path": "json", "dataset_kwargs": {"data_files": {"train": "ifeval.jsonl"}}}
    include = str(Path(lm_eval.__file__).parent / "tasks/ifeval/ifeval.yaml")
    Path("ifeval.yaml").write_text(yaml.safe_dump({"include": include, **source}))
    task = senselens.load_task(lm_eval="ifeval.yaml")
    task = replace(task, items=[replace(item, writing=GenerationSettings(limit=1)) for item in task.items])
    english = "Welcome to our house and please make yourself comfortable"
    planted = figures(answered(model, task, [english] * 15 + [f"{english}, friend"] * 5))
    assert planted["prompt_level_strict_acc"] == planted["prompt_level_loose_acc"] == 0.75
    assert planted["inst_level_strict_acc"] == planted["inst_level_loose_acc"] == 0.875
    assert "bits_per_byte" not in planted
    # langdetect takes this text for English about every second time.
    assert figures(answered(model, task, ["Fine, see you"] * 20))["inst_level_strict_acc"] in (0, 0.5)


def test_the_other_metrics_of_a_task_with_choices_are_lm_evals(model):
    names = ["mcc", "f1", "acc_bytes", "brier_score"]
    path = task_file("others", metrics=names, **CHOICES)
    task = senselens.load_task(lm_eval=path)
    assert "lm-eval reports mcc and f1" in WARNINGS[-1] and task.departures
    scores, expected = senselens.score(model, task), by_lm_eval(path)["results"]["others"]
    assert list(figures(scores)[names]) == pytest.approx([expected[f"{x},none"] for x in names], abs=1e-4)
    assert "mcc" not in figures(scores.assign(score=-scores["score"])) and "left out" in WARNINGS[-1]


def test_a_metric_that_only_one_member_of_a_group_has_is_named_with_that_member(model):
    task_file("plain")
    task_file("with_chrf", metrics=["exact_match", "chrf"])
    Path("pair.yaml").write_text(yaml.safe_dump({"group": "pair", "task": ["plain", "with_chrf"]}))
    task = senselens.load_task(lm_eval="pair.yaml")
    planted = figures(answered(model, task, ["no"] * 12 + [row["q"] for row in ROWS]))
    assert planted.drop("bits_per_byte").to_dict() == {"exact_match": 0.5, "chrf,with_chrf": 100}


def test_a_class_may_give_a_list_of_one_request(model):
    task = senselens.load_task(lm_eval=task_file("listed", {"class": "Listed"}))
    assert figures(answered(model, task, [row["q"] for row in ROWS]))["exact_match"] == 1


@pytest.mark.parametrize(
    ("functions", "keys", "message"),
    [
        ({"class": "Twice"}, {}, "it makes 2 requests to the model"),
        ({}, CHOICES | {"doc_to_target": "{{[0, 1]}}", "metrics": ["acc"]}, "it has 2 right choices"),
        ({}, CHOICES | {"doc_to_target": "steam", "metrics": ["acc"]}, "'steam' is none of its choices"),
    ],
)
def test_refusals_are_in_plain_words(functions, keys, message):
    with pytest.raises(senselens.UserError, match=message):
        senselens.load_task(lm_eval=task_file("refused", functions, **keys))


def test_the_files_shots_are_advised_only_if_none_are_set():
    path = task_file("shots", num_fewshot=2, fewshot_split="test")
    WARNINGS.clear()
    assert senselens.load_task(lm_eval=path, shots=2) and not WARNINGS
    assert senselens.load_task(lm_eval=path) and "asks for 2 shots" in WARNINGS[0]


def test_right_answers_that_fail_by_a_space_are_pointed_out(model):
    from senselens.scoring.cautions import cautions
    from senselens.scoring.graders import grade

    task = senselens.load_task(lm_eval=task_file("spaces"))
    scores = answered(model, task, [f" {row['q']}" for row in ROWS])
    assert "12 of 12 answers are right apart from" in cautions(grade(scores), task.items, scores, 0)[-1]


def test_a_metric_without_an_interval_stands_alone_if_the_tokenizer_loses_the_answers():
    lowercase = senselens.load_model(kept_model("gpt2").folder)
    lowercase.scorer.encoder.tokenizer.backend_tokenizer.normalizer = normalizers.Lowercase()
    scores = senselens.score(lowercase, senselens.load_task(lm_eval=task_file("alone", metrics=["chrf"])))
    assert senselens.summarise(scores)[["metric", "n"]].to_numpy().tolist() == [["chrf", 12]]
    assert "tables/accuracy.csv has its chrf" in WARNINGS[-2]
