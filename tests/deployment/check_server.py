"""A running vLLM gives the scores of its weights: `make test-server SERVER_URL=http://localhost:8000/v1`.

It checks the first model in the server's list. SERVER_KEY is the server's key, if it has one. SERVER_WEIGHTS
is the model's hub id or folder, if the name that the server was started with does not lead to it here.
"""

import os

import pytest
import yaml

import senselens
from senselens.models.served import Client
from senselens.models.spec import ModelSpec
from small_study import snakemake

SETTINGS = {
    "url": os.environ.get("SERVER_URL"),
    "key_variable": "SERVER_KEY" if "SERVER_KEY" in os.environ else None,
}


@pytest.fixture(scope="module")
def listed():
    assert SETTINGS["url"], "Start vLLM, and give its address in SERVER_URL."
    return Client(ModelSpec("any", "server", "any", **SETTINGS)).call("models")["data"][0]


@pytest.fixture(scope="module")
def models(listed):
    """The model from its weights, and the served one."""
    weights = os.environ.get("SERVER_WEIGHTS") or listed["root"]
    return senselens.load_model(weights), senselens.load_model(listed["id"], tokenizer=weights, **SETTINGS)


@pytest.mark.parametrize(("task", "shots"), [("starter-choice", 0), ("starter-blank", 2)])
def test_the_scores_are_those_of_the_weights(models, task, shots):
    items = senselens.load_task(task, limit=12, shots=shots)
    expected, found = (senselens.score(model, items)["score"] for model in models)
    gaps = (found - expected).abs()
    print(f"The largest difference in a score is {gaps.max():.2g}.")
    assert (gaps < 0.2 + 0.03 * expected.abs()).all()  # the server may compute in 16 bits
    assert gaps.mean() < 0.1 * expected.std()


def test_text_of_several_windows_has_the_same_loss(models, tmp_path):
    (tmp_path / "a.txt").write_text("The river rose in spring. 東京 was far from the café.", encoding="utf-8")
    (tmp_path / "b.txt").write_text(" ".join(f"Day {day} was warm." for day in range(20)))
    task = senselens.load_task(text=tmp_path, window=64)
    local, served = (senselens.score(model, task)["score"] for model in models)
    print(f"The largest difference in a document's score is {(served - local).abs().max():.2g}.")
    assert list(served) == pytest.approx(list(local), rel=0.03)


def test_it_writes_the_same_answers(models):
    questions = {"What is the capital of France?": "Paris", "What is 2 + 3?": "5"}
    rows = [{"question": question, "answer": answer} for question, answer in questions.items()]
    task = senselens.load_task(rows, format="open")
    local, served = (list(senselens.score(model, task)["written"]) for model in models)
    assert served == local


def test_another_name_is_refused(listed):
    with pytest.raises(senselens.UserError, match="does not serve"):
        senselens.load_model(f"{listed['id']}-other", **SETTINGS)


def test_a_second_run_finds_the_server_unchanged(listed, tmp_path):
    config = {
        "models": [{"name": "far", "id": listed["id"], **SETTINGS}],
        "tasks": ["starter-yesno"],
        "limit": 12,
    }
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
    snakemake(tmp_path, "accuracy")
    again = snakemake(tmp_path, "accuracy").stdout
    assert "Nothing to be done" in again and "could not be checked" not in again
