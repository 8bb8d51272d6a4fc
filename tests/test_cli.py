"""The `senselens` command."""

from pathlib import Path
from unittest.mock import MagicMock

import numpy as np
import pytest
from typer.testing import CliRunner

import senselens
from senselens import cli
from senselens.files import read_csv, read_provenance
from senselens.workflow import command
from small_study import ROOT, write_questions
from tiny_models import kept_model


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def score(*arguments, task="starter-choice", out="out.csv"):
    model = kept_model("gpt2").folder
    return CliRunner().invoke(cli.app, ["score", "--model", model, "--task", task, "--out", out, *arguments])


def test_score_writes_the_scores_and_prints_their_accuracy(tmp_path):
    result = score("--limit", "8", "--shots", "2", "--shot-draw", "fixed")
    table = read_csv(tmp_path / "out.csv")
    assert list(table)[:4] == ["row", "choice", "score", "gold"]
    best = table.loc[table.groupby("row")["score"].idxmax()]
    assert f"acc {best['gold'].mean():.3f}" in " ".join(result.output.split())
    assert "model-written" in result.output
    assert len(read_provenance(tmp_path / "out.csv")["shot_rows"]) == 2
    task = senselens.load_task("starter-choice", limit=8, shots=2, shot_draw="fixed")
    np.testing.assert_allclose(
        senselens.score(senselens.load_model(kept_model("gpt2").folder), task).score, table.score
    )


def test_shots_from_a_file_of_questions_are_not_scored_and_that_is_said(tmp_path):
    write_questions(tmp_path / "q.csv")
    result = score("--shots", "2", task="q.csv")
    assert "only the held-out half" in result.output
    assert set(read_provenance(tmp_path / "out.csv")["shot_rows"]).isdisjoint(
        read_csv(tmp_path / "out.csv").row
    )


def test_questions_without_answers_get_no_accuracy(tmp_path):
    (tmp_path / "q.csv").write_text("question,A,B\nUp or down?,up,down\n")
    assert "no accuracy" in score(task="q.csv").output
    assert read_csv(tmp_path / "out.csv")["gold"].isna().all()


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ([], {"task": "piqua"}, "Did you mean 'piqa'?"),
        ([], {"task": "missing.xlsx"}, "missing.xlsx"),
        ([], {"task": "q.csv", "out": "q.csv"}, "would overwrite the questions"),
        ([], {"out": "q.csv/under.csv"}, "Check the path"),
        (["--limit", "0"], {}, "at least 1"),
        (["--shots", "99"], {}, "the task has 40"),
        (["--template", "{question}"], {}, "for a file of questions"),
    ],
)
def test_bad_input_gets_a_message(tmp_path, arguments, options, message):
    write_questions(tmp_path / "q.csv")
    result = score(*arguments, **options)
    assert result.exit_code == 1
    assert message in result.output
    assert [path.name for path in tmp_path.iterdir()] == ["q.csv"]


def test_init_writes_the_config_and_never_over_another(tmp_path):
    assert CliRunner().invoke(cli.app, ["init"]).exit_code == 0
    assert (tmp_path / "config.yaml").read_text() == (Path(cli.__file__).parent / "init.yaml").read_text()
    (tmp_path / "config.yaml").write_text("seed: 1")
    assert CliRunner().invoke(cli.app, ["init"]).exit_code == 1
    assert (tmp_path / "config.yaml").read_text() == "seed: 1"


def test_run_hands_its_arguments_to_snakemake_and_finds_the_bundled_studies(monkeypatch):
    monkeypatch.setattr(command.subprocess, "Popen", started := MagicMock())
    monkeypatch.setattr(command.signal, "signal", MagicMock())
    CliRunner().invoke(cli.app, ["run", "-np", "--configfile", "studies/paper.yaml", "--", "accuracy"])
    assert started.call_args.args[0][3:] == [
        *("--snakefile", str(ROOT / "Snakefile"), "--cores=all", "-np"),
        *("--configfile", str(ROOT / "studies/paper.yaml"), "--", "accuracy"),
    ]
