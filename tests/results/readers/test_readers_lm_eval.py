"""Logs that the installed lm-eval writes for two tiny models, against scoring those models here."""

import json
import os
import shutil
from contextlib import chdir
from pathlib import Path

import pandas as pd
import pytest
import yaml

from lm_eval_parity import write_hub_copy
from senselens.files import read_json, read_jsonl, write_json, write_jsonl
from senselens.workflow.compare import study_of_results
from stored_study import compare, run_study
from tiny_models import save_tiny

pytest.importorskip("lm_eval")
ROWS = [{"q": f"Which <b>{n}</b>?", "c": [f"ice {n}", "steam", "rain"], "g": n % 3} for n in range(32)]
CHOICES = {
    "output_type": "multiple_choice",
    "doc_to_text": "Q: {{q}}\nA:",
    "doc_to_choice": "c",
    "doc_to_target": "g",
    "metric_list": [{"metric": "acc"}, {"metric": "acc_norm"}],
}
PERPLEXITIES = [{"metric": name} for name in ("word_perplexity", "byte_perplexity", "bits_per_byte")]
# A random model writes a letter of the first half of the alphabet about half of the time.
HAS_LETTER = [{"function": "regex", "regex_pattern": "[a-m]()", "fallback": "no"}, {"function": "take_first"}]
TASKS = {
    "quiz": CHOICES,
    "second_quiz": CHOICES | {"doc_to_text": "{{q}} It is", "test_split": "train"},
    "prose": {
        "output_type": "loglikelihood_rolling",
        "doc_to_text": "",
        "doc_to_target": "{{q}} It is {{c[0]}}.",
        "metric_list": PERPLEXITIES,
    },
    "words": {
        "output_type": "generate_until",
        "doc_to_text": "{{q}}",
        "doc_to_target": "no",
        "generation_kwargs": {"until": ["\n"], "max_gen_toks": 3},
        "metric_list": [{"metric": "exact_match"}],
        "filter_list": [
            {"name": "letter", "filter": HAS_LETTER},
            {"name": "whole", "filter": [{"function": "take_first"}]},
        ],
    },
}
GROUP = {"group": "both", "task": ["quiz", "second_quiz"]}


def run_lm_eval(model, into, tasks, **settings):
    import lm_eval
    from lm_eval.loggers import EvaluationTracker
    from lm_eval.tasks import TaskManager

    tracker = EvaluationTracker(output_path=into)
    results = lm_eval.simple_evaluate(
        "hf",
        f"pretrained={model},dtype=float32",
        tasks,
        device="cpu",
        batch_size=16,
        bootstrap_iters=0,
        task_manager=TaskManager(include_defaults=False, include_path="tasks"),
        evaluation_tracker=tracker,
        **settings,
    )
    samples = results.pop("samples")  # as its command does
    tracker.save_results_aggregated(results=results, samples=samples)
    for name in results["configs"]:
        tracker.save_results_samples(task_name=name, samples=samples[name])


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    import datasets

    folder = tmp_path_factory.mktemp("lm-eval")
    with pytest.MonkeyPatch.context() as patch, chdir(folder):
        patch.setattr(datasets.config, "HF_DATASETS_CACHE", folder / "cache")
        patch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
        Path("tasks").mkdir()
        files = {"test": str(folder / "test.jsonl"), "train": str(folder / "train.jsonl")}
        write_jsonl(Path(files["test"]), ROWS)
        write_jsonl(Path(files["train"]), [row | {"q": "Or " + row["q"]} for row in ROWS[:8]])
        data = {"dataset_path": "json", "dataset_kwargs": {"data_files": files}, "test_split": "test"}
        for name, keys in TASKS.items():
            task = {"task": name, "training_split": "train", "metadata": {"version": 1}} | data | keys
            Path(f"tasks/{name}.yaml").write_text(yaml.safe_dump(task))
        means = [{"metric": "acc", "weight_by_size": False}]
        Path("tasks/both.yaml").write_text(yaml.safe_dump(GROUP | {"aggregate_metric_list": means}))
        for seed, name in enumerate(("old", "new")):
            save_tiny(f"weights-{name}", "gpt2", seed, max_position_embeddings=4096)
            run_lm_eval(f"weights-{name}", name, ["quiz", "prose", "words"])
        run_lm_eval("weights-new", "shots", ["quiz"], num_fewshot=2, limit=30)
        run_lm_eval("weights-new", "group", ["both"])
        yield folder


@pytest.fixture(autouse=True)
def study_folder(written, tmp_path, monkeypatch):
    for name in ("old", "new", "shots", "group", "tasks"):
        shutil.copytree(written / name, tmp_path / name)
    monkeypatch.chdir(tmp_path)


def file_of(folder, start):
    (path,) = Path(folder).rglob(f"{start}_2*")
    return path


def edit_header(folder, change):
    change(content := read_json(path := file_of(folder, "results")))
    write_json(path, content)


def edit_samples(folder, task, change):
    path = file_of(folder, f"samples_{task}")
    write_jsonl(path, change(list(read_jsonl(path))))


def assert_same_figures_and_verdicts(from_logs, from_weights):
    for table, keys, columns in (
        ("accuracy", ["model", "task", "metric"], ["n", "value", "low", "high"]),
        ("changes", ["model", "task", "metric"], ["n", "difference", "low", "high", "verdict"]),
    ):
        ours, theirs = (
            getattr(x, table).set_index(keys)[columns].sort_index() for x in (from_weights, from_logs)
        )
        # A log has no count of tokens, and no log-likelihood of an answer that the model had to write.
        unlogged = {x[1:] for x in ours.index.difference(theirs.index)}
        assert unlogged <= {("prose", "perplexity"), *((x, "bits_per_byte") for x in ("words", "average"))}
        pd.testing.assert_frame_equal(ours.loc[theirs.index], theirs, check_exact=False, atol=1e-4, rtol=1e-4)


def test_logs_give_the_figures_and_verdicts_of_scoring_the_models_here(written):
    from_logs = compare("old", "new")
    from_weights = run_study(
        models=[{"name": name, "path": str(written / f"weights-{name}")} for name in ("old", "new")],
        tasks=[{"lm_eval": f"tasks/{name}.yaml"} for name in ("quiz", "prose", "words")],
    )
    assert_same_figures_and_verdicts(from_logs, from_weights)
    assert 0 < from_logs.summary.query("task == 'words'")["value"].min() < 1
    assert from_logs.changes["unlike"].isna().all()


def test_built_in_tasks_meet_lm_evals_logs_of_them(written, shared):
    import lm_eval

    write_hub_copy(shared, Path(), rows=40)
    files = ["piqa/piqa", "winogrande/default", "lambada/lambada_openai", "mmlu/default/mmlu_anatomy"]
    files += ["hellaswag/hellaswag", "wikitext/wikitext", "gsm8k/gsm8k"]
    paths = [str(Path(lm_eval.__file__).parent / f"tasks/{file}.yaml") for file in files]
    run_lm_eval(written / "weights-old", "last-month", paths, limit=2)
    compared = run_study(
        models=[
            {"name": "log", "path": "last-month"},
            {"name": "today", "path": str(written / "weights-old")},
        ],
        limit=2,
        data_dir=str(shared / "data"),
    )
    assert not compared.json["not_compared"]
    on_tasks = compared.changes.query("task != 'average'")
    assert set(on_tasks["task"]) == {
        "piqa",
        "winogrande",
        "lambada",
        "mmlu-anatomy",
        "hellaswag",
        "wikitext",
        "gsm8k",
    }
    assert (on_tasks["n"] == 2).all() and on_tasks["difference"].abs().max() < 1e-4
    # The copy has only a part of GSM8K's training rows, so lm-eval has drawn other shots.
    assert on_tasks.set_index("task")["unlike"].dropna().to_dict() == {
        "gsm8k": "the prompts of 2 of the 2 items differ"
    }


def test_every_metric_and_filter_has_the_logs_own_figure():
    accuracy, stated = compare("old").accuracy, read_json(file_of("old", "results"))["results"]
    ours = accuracy.set_index(["task", "metric"])["value"]
    assert ours["quiz", "acc_norm"] == pytest.approx(stated["quiz"]["acc_norm,none"])
    assert ours["words", "exact_match"] == pytest.approx(stated["words"]["exact_match,letter"])
    assert ours["words", "exact_match,whole"] == pytest.approx(stated["words"]["exact_match,whole"])
    for metric in ("word_perplexity", "byte_perplexity", "bits_per_byte"):
        assert ours["prose", metric] == pytest.approx(stated["prose"][f"{metric},none"])


def test_a_group_is_one_task_with_its_members_as_categories():
    compared, stated = compare("group"), read_json(file_of("group", "results"))["results"]
    assert compared.summary.set_index("task")["value"]["both"] == pytest.approx(stated["both"]["acc,none"])
    by_category = compared.categories.query("metric == 'acc'").set_index("category")["value"]
    assert by_category.to_dict() == pytest.approx({x: stated[x]["acc,none"] for x in GROUP["task"]})


def test_items_are_paired_by_their_content():
    before = compare("old", "new").changes
    edit_samples("new", "quiz", lambda lines: [x | {"doc_id": len(lines) - 1 - x["doc_id"]} for x in lines])
    pd.testing.assert_frame_equal(compare("old", "new").changes, before)


def test_other_shots_and_limits_are_compared_on_the_shared_items_and_said():
    compared = compare("old", "shots")
    assert set(compared.changes.query("task == 'quiz'")["n"]) == {30}
    assert "But they were not asked alike: on quiz, shots had 2 shots and old 0, and " in compared.text
    assert "only 30 of 32 items have a result on both sides." in compared.text


def test_a_log_that_lacks_a_task_does_not_part_the_others_on_it():
    assert "quiz" in set(compare("old", "shots", "group").changes.query("model == 'shots'")["task"])


def test_a_log_whose_figures_fit_both_weightings_takes_that_of_the_other():
    shutil.copytree("group", "wrong")
    for task in GROUP["task"]:
        edit_samples("wrong", task, lambda lines: [x | {"acc": 0, "acc_norm": 0} for x in lines])
    zeros = {"acc,none": 0, "acc_norm,none": 0}
    edit_header("wrong", lambda content: [x.update(zeros) for x in content["results"].values()])
    first, second = compare("group", "wrong").summary.query("task == 'both'")["bits_per_byte"]
    assert first == second


@pytest.mark.parametrize(
    ("change", "phrase"),
    [
        (lambda x: x["versions"].update(quiz=2.0), "new had task version 2 and old 1"),
        (lambda x: x.update(chat_template_sha="ab12"), "only new had a chat template"),
        (
            lambda x: x["configs"]["words"]["generation_kwargs"].update(do_sample=True),
            "generation settings differ",
        ),
    ],
)
def test_what_else_differs_is_in_the_verdicts_sentence(change, phrase):
    edit_header("new", change)
    assert phrase in compare("old", "new").text


def test_the_order_of_a_logs_keys_does_not_choose_its_filter():
    for path in Path("new").rglob("*_2*"):
        path.unlink()
    shutil.copytree("old", "new", dirs_exist_ok=True)
    path = file_of("new/weights-old", "results")
    content = read_json(path)
    content["results"]["words"] = dict(reversed(content["results"]["words"].items()))
    path.write_text(json.dumps(content))
    assert not compare("old", "new").changes["difference"].any()
    content["configs"]["words"]["filter_list"].reverse()
    path.write_text(json.dumps(content))
    assert "on words, the filter differs" in compare("old", "new").text


def test_other_right_answers_are_said():
    edit_samples("new", "words", lambda lines: [x | {"target": "yes"} for x in lines])
    assert "the right answers of 32 of the 32 items differ" in compare("old", "new").text


def test_figures_over_the_corpus_and_lists_of_instructions():
    marks = {"bleu": ["a", "b"], "inst_acc": [True, False, False]}
    edit_samples(
        "old",
        "words",
        lambda lines: [lines[0] | marks | {"inst_acc": [True]}, *(x | marks for x in lines[1:])],
    )
    edit_header(
        "old", lambda x: x["results"]["words"].update({"bleu,letter": 12.5, "inst_acc,letter": 32 / 94})
    )
    figures = compare("old").accuracy.query("task == 'words'").set_index("metric")
    assert figures.loc[["bleu", "inst_acc"], "value"].tolist() == pytest.approx([12.5, 32 / 94])
    assert figures.loc[["bleu", "inst_acc"], "low"].isna().tolist() == [True, False]


def test_text_without_bits_per_byte_gets_them_and_a_group_of_texts_is_several_tasks():
    expected = read_json(file_of("old", "results"))["results"]["prose"]["bits_per_byte,none"]

    def change(content):
        del content["results"]["prose"]["bits_per_byte,none"]
        content["results"]["texts"] = content["results"]["prose"]
        content["group_subtasks"]["texts"] = ["prose"]

    edit_header("old", change)
    assert compare("old").summary.set_index("task")["value"]["prose"] == pytest.approx(expected)


def test_another_prompt_is_said():
    edit_samples(
        "new", "quiz", lambda lines: [json.loads(json.dumps(x).replace("Q: ", "Ask: ")) for x in lines]
    )
    assert "on quiz, the prompts of 32 of the 32 items differ" in compare("old", "new").text


def test_other_questions_under_one_name_are_not_compared_and_do_not_pass_the_gate():
    edit_samples("new", "quiz", lambda lines: [x | {"doc": x["doc"] | {"q": "Other"}} for x in lines])
    edit_header("new", lambda x: x["task_hashes"].update(quiz="other"))
    for task in ("prose", "words"):  # so that nothing is worse
        shutil.copy(file_of("old", f"samples_{task}"), file_of("new", f"samples_{task}"))
        figures = {task: read_json(file_of("old", "results"))["results"][task]}
        edit_header("new", lambda x, figures=figures: x["results"].update(figures))
    compared = compare("old", "new", "--fail-if-worse", status=4)
    assert (
        "quiz" not in set(compared.changes["task"]) and "different questions under this name" in compared.text
    )


def cut(path, share):
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda: cut(file_of("new", "samples_quiz"), 0.51), "cut off or damaged"),
        (lambda: cut(file_of("new", "results"), 0.5), "is cut off"),
        (lambda: edit_samples("new", "quiz", lambda lines: lines[:-1]), "has 31 lines"),
        (
            lambda: edit_samples("new", "quiz", lambda lines: [x | {"acc": 1} for x in lines]),
            "items give acc 1,",
        ),
        (lambda: file_of("new", "samples_quiz").unlink(), "--log_samples"),
        (lambda: file_of("new", "results").unlink(), "its run may have failed"),
    ],
)
def test_a_damaged_log_is_refused(damage, message):
    damage()
    assert message in compare("old", "new", status=1)


def test_the_newest_date_counts_and_that_is_said():
    expected = compare("shots").summary.set_index("task")["value"]["quiz"]
    for path in Path("shots/").rglob("*_2*"):
        shutil.copy(path, file_of("new", "samples_words").parent)
    compared = compare("new")
    assert compared.summary.set_index("task")["value"]["quiz"] == expected
    assert "There are 2 logs of quiz. Only the newest is used" in compared.printed


def test_folders_with_steps_are_a_series_and_a_pattern_is_seeds():
    for seed, sources in enumerate((("old", "new"), ("new", "old"))):
        for step, source in zip((500, 1000), sources, strict=True):
            shutil.copytree(source, f"runs/fast-s{seed}/step-{step}")
    assert list(study_of_results(["runs/fast-s0"], {}).models) == ["fast-s0@500", "fast-s0@1000"]
    by_model = compare("old", "runs/fast-s*").summary.query("task == 'quiz'").set_index("model")["value"]
    assert by_model["fast@1000"] == pytest.approx((by_model["fast.s0@1000"] + by_model["fast.s1@1000"]) / 2)


def test_a_changed_log_is_read_again():
    before = compare("old", "new").changes.query("task == 'quiz'")
    stamps = [(path, path.stat()) for path in Path("new").rglob("*_2*")]
    shutil.rmtree("new"), shutil.copytree("old", "new")
    for path in Path("new").rglob("*_2*"):
        os.utime(path, ns=(stamps[0][1].st_atime_ns, stamps[0][1].st_mtime_ns))
    after = compare("old", "new").changes.query("task == 'quiz'")
    assert before["difference"].any() and not after["difference"].any()
