"""What the page does with all stages' sections: its header, findings, warnings and notes."""

import re

import numpy as np
import pytest

from planted_study import Planted
from senselens.files import read_json
from senselens.report.cells import Number
from senselens.stages import STAGES


@pytest.fixture
def study(tmp_path):
    planted = Planted(tmp_path)
    planted.task("t")
    return planted


def test_halves_round_away_from_zero():
    cells = [Number(right / 80) for right in (43, 23, 1, -23)]
    assert list(map(str, cells)) == ["53.8", "28.8", "1.3", "-28.8"]
    assert [x.exported(x.value) for x in cells] == list(map(str, cells))
    assert str(Number(0.2874999)) == "28.7"


def test_the_warnings_of_the_jobs_are_in_the_report(study):
    for step in (1, 2):
        study.scores(
            "t", f"m@{step}", range(50), step=step, printed_warnings=[f"m@{step} has <no> template."]
        )
    assert study.report("accuracy").texts("#warnings li") == [
        "m@1 has <no> template. The same holds for 1 more."
    ]
    assert len(read_json(study.root / "summary.json")["warnings"]) == 2


def test_no_finding_is_on_a_handful_of_items_or_an_untrained_model(study):
    study.task("few", 12)
    study.scores("few", "m", range(12))
    study.answers("few", "m", study.pairs("few", "addition", count=12), {"addition": 9})
    study.untrained = ("control",)
    study.scores("t", "control", range(3))
    study.heads("control")
    page = study.report("accuracy", "robustness", "attention")
    assert len(page.rows("summary")) == 2 and not page.findings


def test_comparisons_lead_and_each_stage_has_a_finding(study):
    for model, right in {"a": 60, "b": 80, "c": 90}.items():
        study.scores("t", model, range(right))
    study.tuned("t", "a", range(85))
    study.heads("a")
    page = study.report("accuracy", "finetune", "attention")
    assert page.texts(".findings b") == [
        "c is the best of 3 on t.",
        "c is better than a on t.",
        "b is better than a on t.",
        "Fine-tuning helped a on t.",
        "a has 1 induction head among its 6.",
    ]
    assert page.soup.select_one("table")["class"] == ["ranking"]
    assert re.findall(r"^(\w[\w -]*):$", (study.root / "summary.txt").read_text(), re.MULTILINE) == [
        *("Accuracy", "Fine-tuning", "Attention heads")
    ]


def test_a_fine_tuned_model_has_one_name_throughout(study):
    study.scores("t", "m", range(60))
    study.heads(study.tuned("t", "m", range(85)))
    text = study.report("accuracy", "finetune", "attention").soup.main.get_text()
    assert "m + quick" in text and "m+t+quick" not in text


def test_without_answers_there_are_predictions_and_no_accuracy(study):
    study.task("t", gold=lambda row: None)
    study.scores("t", "m", [0])
    study.tuned("t", "m", [0])
    study.answers("t", "m", study.pairs("t", "addition"), {"addition": 4})
    page = study.report("accuracy", "finetune", "robustness")
    assert page.rows("finetune")[0][-1] == "no answers"
    assert page.texts("#questions") and not page.rows("accuracy") and not page.findings


def test_all_that_was_left_out_is_told(study):
    study.task("t", source="model-written, and no benchmark", left_out={"several proofs": 7, "never": 0})
    study.task("t", part="train", left_out={"also in evaluation": 2})
    about = {"note": "A conversion.", "path": "padded, because it has ALiBi", "revision": "abc123"}
    for model in "ab":
        study.scores("t", model, [], counts={"items": 100, "truncated": 4, "lost_shots": 1}, about=about)
    pairs = study.pairs("t", "replace", skipped={"no verb": 10})
    study.pairs("t", "swap", count=0, unsuited="swap needs names.")
    study.answers("t", "a", pairs, {}, counts={"pairs": 1, "used_in_training": 5})
    study.pruning("t", "a", unsuited_orders=["size-entropy"], items="heldout.jsonl", items_sha256="half")
    study.result("pruning/t/b.csv", "t", {"order": [], "fraction": []}, passed_over="it has no answers")
    study.task("kth-k1-s4")
    study.probes("kth-k1-s4", "a", 0.5, undefined={"s_p2": "there is one class"})
    passed = [{"stage": "probing", "task": "t", "model": "a", "reason": "the task has no tree"}]
    page = study.report("accuracy", "robustness", "pruning", "probing", skipped=passed)
    notes = {text: (stage, models) for stage, _, text, models in page.rows("notes")}
    assert notes.pop(next(text for text in notes if "held-out half" in text)) == ("pruning", "a")
    assert notes == {
        "Left out of the evaluation items: several proofs (7).": ("items", ""),
        "Left out of the training items: also in evaluation (2).": ("items", ""),
        "Cut to fit the model's window: 4 items.": ("accuracy", "a; b"),
        "Given fewer shots than asked, to fit the model's window: 1 item.": ("accuracy", "a; b"),
        "A conversion.": ("models", "a; b"),
        "The scoring path is padded, because it has ALiBi.": ("models", "a; b"),
        "Left out, because the model was trained on their items: 5 pairs.": ("robustness", "a"),
        "replace skipped 10 of 50 tried: no verb (10).": ("robustness", ""),
        "swap needs names.": ("robustness", ""),
        "Orders that do not apply: size-entropy.": ("pruning", "a"),
        "Skipped: it has no answers.": ("pruning", "b"),
        "s_p2 is undefined: there is one class.": ("probing", "a"),
        "Skipped: the task has no tree.": ("probing", "a"),
    }
    assert ["t", "100", "all", "model-written, and no benchmark"] in page.rows("tasks")
    assert all(fact in page.texts("#provenance")[0] for fact in ("abc123", "c0ffee", "python"))


@pytest.mark.parametrize("stages", [(), tuple(stage.name for stage in STAGES)])
def test_stages_without_results(tmp_path, stages):
    page = Planted(tmp_path).report(*stages)
    assert "gave no results" in page.texts("#findings")[0]
    assert "gave no results" in (tmp_path / "summary.txt").read_text()
    assert list((tmp_path / "exports").iterdir()) == []
    assert all(page.soup.select(link["href"]) for link in page.soup.select("a:not([download])"))


def test_the_header_counts_runs_and_checkpoints_apart_from_models(study):
    study.scores("t", "single@home", range(40))
    assert study.report("accuracy").texts("h1 small") == ["1 model, 1 task"]
    study.seeds["mix"] = ["mix.0", "mix.1"]
    for seed, step in np.ndindex(2, 3):
        study.scores("t", f"mix.{seed}@{step}", range(50 + 10 * seed + step), step=step)
    assert study.report("accuracy").texts("h1 small") == ["2 runs with 6 checkpoints, 1 model, 1 task"]


def test_a_key_of_the_config_is_shown_as_code_and_other_text_stays_text(study):
    study.task("t", category=lambda row: "a `category` of the user's own")
    study.scores("t", "a", range(60), printed_warnings=["Set `<b>` or <i>."], about={"note": "Use `chat`."})
    study.scores("t", "b", range(80))
    page = study.report("accuracy")
    assert page.texts("code") == ["<b>", "chat"] and not page.soup.select("#warnings :is(b, i)")
    assert page.rows("categories")[0][-1] == "a `category` of the user's own"


def test_the_word_blend_is_explained_where_it_appears(study):
    study.scores("t", "m", range(60))
    assert "blend" not in study.report("accuracy").soup.main.get_text()
    study.scores("t", "m", range(60), about={"score": "blend"})
    assert "learned weighted sum" in study.report("accuracy").texts("details:has(.models)")[0]
