"""What was measured on a checkpoint outlives its weights, and is never mixed with another run or scorer."""

import random
import shutil
from pathlib import Path

import pytest

from senselens.files import (
    library_versions,
    read_csv,
    read_json,
    read_provenance,
    write_json,
    write_provenance,
)
from senselens.files.paths import ITEMS, MODEL, SCORES
from senselens.items import write_items
from senselens.scoring.scoring_protocol import SCORING_PROTOCOL, protocols_of
from senselens.stages.accuracy import scores
from senselens.stages.accuracy.plan import needs_last_words
from tiny_models import open_question, question
from trainer_folder import TASK, Trainer, evaluate, plan

TODAY = str(SCORING_PROTOCOL)


@pytest.fixture
def trainer(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    trainer = Trainer()
    trainer.save_steps(100, 200)
    return trainer


def figures(summary, model="run@100"):
    return list(summary.loc[model, ["value", "bits_per_byte", "n"]])


def test_a_deleted_checkpoint_has_its_scores_at_every_sample(trainer):
    large, small = (figures(evaluate(sample)[0]) for sample in (40, 20))
    trainer.delete(100)
    assert figures(evaluate(20)[0]) == pytest.approx(small) and small[2] == 20
    assert figures(evaluate(40)[0]) == pytest.approx(large)
    assert figures(evaluate(10)[0])[2] == 10
    trainer.delete(200)
    summary, changes = evaluate(60)
    assert (
        figures(summary) == pytest.approx(large) and "only 40 of the 60" in summary.loc["run@100", "caution"]
    )
    assert list(summary["deleted"]) == [1, 1] and set(changes["n"]) == {40}


@pytest.mark.parametrize("fate", ["deleted", "overwritten"])
def test_weights_that_go_during_a_rescoring_keep_their_own_scores(trainer, fate):
    before = figures(evaluate()[0])
    weights = Path("out/checkpoint-100/model.safetensors")
    change = {"deleted": weights.unlink, "overwritten": lambda: trainer.save("checkpoint-100", 900)}[fate]
    assert figures(evaluate(after_planning=change)[0]) == pytest.approx(before)


def test_identical_weights_are_pointed_out(trainer, capsys):
    trainer.save("checkpoint-300", 200)
    summary, _ = evaluate()
    assert "same scores as run@200" in summary.loc["run@300", "caution"]
    assert "run@300 as run@200" in capsys.readouterr().err and "same" not in str(
        summary.loc["run@200", "caution"]
    )


def record_of(model):
    return read_provenance(Path(SCORES.format(task=TASK, model=model, shots=0)))


def change_scores(monkeypatch, change):
    """From now on, scoring is as after a new transformers, which does `change` to each table."""
    scores_table = scores.scores_table
    monkeypatch.setitem(library_versions(), "transformers", "99.0")
    monkeypatch.setattr(scores, "scores_table", lambda *x, **y: change(scores_table(*x, **y)))


@pytest.mark.parametrize("shift", [0, 0.5])
def test_scores_of_an_earlier_library_are_compared_only_if_it_scores_alike(trainer, monkeypatch, shift):
    evaluate()
    trainer.delete(100)
    change_scores(monkeypatch, lambda table: table.eval(f"score = score - {shift}"))
    for deleted in ((), (200,)):  # the evidence outlives the checkpoint that gave it
        trainer.delete(*deleted)
        _, changes = evaluate()
        earlier, later = protocols_of([record_of("run@100"), record_of("run@200")])
        assert changes.empty == bool(shift) == (earlier != later) and later == TODAY


def test_a_new_library_parts_no_scores_if_nothing_shows_a_difference(trainer, monkeypatch):
    evaluate()
    trainer.save_steps(300)
    trainer.delete(100, 200)
    change_scores(monkeypatch, lambda table: table)
    assert set(evaluate()[1]["reference"]) == {"run@100", "run@200"}


def test_a_checkpoints_measurements_are_not_joined_if_they_differ(trainer, monkeypatch):
    evaluate(20)
    change_scores(monkeypatch, lambda table: table.eval("score = score - 1"))
    evaluate(10)
    trainer.delete(100)
    assert list(evaluate(20)[0]["n"]) == [10, 20]


@pytest.mark.parametrize(("written", "expected"), [(None, TODAY), ('"cut later"', "3")])
def test_open_answers_of_release_3_count_if_a_remaining_checkpoint_writes_as_before(
    trainer, monkeypatch, written, expected
):
    evaluate()
    items = Path(ITEMS.format(task=TASK, part="eval"))
    write_items(items, [open_question("Two and two?", limit=3)])

    def score(name):
        out = Path(SCORES.format(task=TASK, model=name, shots=0))
        scores.score_items(out, Path(MODEL.format(model=name)), items, "float32", choices_alone=False)
        return read_provenance(out)

    score("run@100"), score("run@200")
    for path in Path("results/history").rglob("*.provenance.json"):
        record = read_json(path) | {"method": "a hash"}
        write_json(path, {key: value for key, value in record.items() if key != "scoring_protocol"})
    trainer.delete(100)
    change_scores(monkeypatch, lambda table: table.assign(written=written or table["written"]))
    assert protocols_of([score("run@100")]) == ["3"]
    assert protocols_of([score("run@100"), score("run@200")]) == [expected, TODAY]


def test_restored_scores_have_the_models_name_of_today(trainer):
    evaluate()
    trainer.delete(100)
    model, out = Path(MODEL.format(model="run@100")), Path("restored.csv")
    write_json(model, read_json(model) | {"name": "renamed@100"})
    scores.score_items(out, model, Path(ITEMS.format(task=TASK, part="eval")), "float32", choices_alone=False)
    assert read_provenance(out)["is_deleted"] and read_provenance(out)["model"]["name"] == "renamed@100"


@pytest.mark.parametrize("seed", range(4))
def test_no_score_is_lost_and_no_verdict_joins_two_runs(tmp_path, monkeypatch, seed):
    monkeypatch.chdir(tmp_path)
    draw, trainer, step, sample = random.Random(seed), Trainer(logs=seed % 2), 0, 8
    run_of = {}  # by bits per byte on all items, which tells the weights apart
    on_disk, measured = {}, {}  # the run of each step; and the figure of each run, step and sample
    for action in [
        "save",
        *draw.choices(["save", "delete", "restart", "sample", "rerun"], [5, 2, 1, 2, 4], k=22),
    ]:
        if action == "restart":
            trainer.restart()
            step = 0
            if draw.random() < 0.5:
                shutil.rmtree("out")
                on_disk.clear()
        if action in ("save", "restart"):
            trainer.save_steps(step := step + 100)
            on_disk[step] = trainer.seed
        elif action == "delete" and len(on_disk) > 1:
            trainer.delete(gone := min(on_disk))
            del on_disk[gone]
        elif action == "sample":
            sample = draw.choice([4, 8, 12])
        elif action == "rerun":
            summary, changes = evaluate(sample)
            for line in summary[summary["deleted"] == 0].itertuples():
                measured[on_disk[line.step], line.step, sample] = round(line.bits_per_byte, 5)
            run_of = {figure: run for (run, _, size), figure in measured.items() if size == sample}
            shown = summary["bits_per_byte"].round(5)
            assert run_of.keys() <= set(shown)
            runs = shown.map(run_of).dropna()
            assert (runs.groupby(summary["series"]).nunique() == 1).all()
            assert (summary["series"].groupby(runs).nunique() == 1).all()
            assert list(summary["series"][changes["model"]]) == list(summary["series"][changes["reference"]])
    assert measured


def test_last_words_are_written_only_where_they_are_shown_but_no_checkpoint_is_scored_to_lose_them(trainer):
    def writers():
        study = plan()
        return [name for name in study.models if needs_last_words(study, TASK, name, 0)]

    def columns(item, name, **options):
        out, items = Path(SCORES.format(task=TASK, model=name, shots=0)), Path(TASK, "eval.jsonl")
        write_items(items, [item])
        scores.score_items(out, Path(MODEL.format(model=name)), items, "float32", False, **options)
        return set(read_csv(out))

    assert writers() == ["run@200"]
    evaluate()
    last_word = question("It is", "hot", kind="greedy")
    assert "written" in columns(open_question("Two and two?", limit=3), "run@100", last_words=False)
    assert columns(last_word, "run@200") - columns(last_word, "run@100", last_words=False) == {"written"}
    trainer.save_steps(300, 400)
    write_provenance(Path(SCORES.format(task=TASK, model="run@300", shots=0)), settings={"shots": 0})
    assert writers() == ["run@200", "run@300", "run@400"]  # Release 3 has scored the second of these.
