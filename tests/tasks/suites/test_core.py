"""CORE against an independent script with plain forward passes, and its download against a local server."""

import csv
import io
import json
import runpy
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
import torch

import senselens
from senselens.errors import NotApplicable, UserError
from senselens.files import write_jsonl
from senselens.scoring.graders import grade
from senselens.tasks.suites import bundle, core
from tiny_models import kept_model

LIMIT = 12
ROWS = [
    {"query": f"It is {n}, so", "choices": ["it is", "it is late", "no"], "gold": n % 3} for n in range(9)
]


@pytest.fixture(scope="module")
def model():
    """Its tokenizer adds no BOS token, and most texts with shots are longer than its window."""
    return senselens.load_model(kept_model("gpt2").folder)


@pytest.fixture(scope="module")
def reference(shared):
    return runpy.run_path(str(shared / "core_reference.py"))


def test_the_table_is_the_published_one(shared):
    with (shared / "reference/core-tasks.csv").open() as file:
        published = {f"core-{x['task']}": x for x in csv.DictReader(file)}
    assert list(published) == list(core.TASKS)
    for name, task in core.TASKS.items():
        line = published[name]
        assert (task.file, task.shots, task.items) == (line["file"], int(line["shots"]), int(line["items"]))
        assert task.kind == {"multiple_choice": "choice", "schema": "blank"}.get(line["type"], "greedy")
        assert task.baseline == pytest.approx(float(line["baseline_v1"]) / 100)
        assert json.loads(line["delimiter_json"]) == ("\nAnswer: " if task.cue else " ")


@pytest.mark.parametrize(
    "name", [x for x in core.TASKS if not any(y in x for y in ("hellaswag", "squad", "coqa"))]
)
def test_counts_tokens_and_losses_are_those_of_the_reference(shared, reference, model, name, monkeypatch):
    """A random model writes no continuation, so a count of 0 proves little. The tokens must be equal too."""
    loaded, batches, losses = model.scorer.engine.model, [], []
    cross_entropy = torch.nn.functional.cross_entropy
    with (
        monkeypatch.context() as patch,
        loaded.network.register_forward_pre_hook(lambda _, x: batches.append(x[0])),
    ):
        patch.setattr(
            torch.nn.functional, "cross_entropy", lambda *x: losses.append(cross_entropy(*x)) or losses[-1]
        )
        expected = reference["count_right"](
            loaded.network, loaded.tokenizer, name.removeprefix("core-"), LIMIT
        )
    task = senselens.load_task(name, data_dir=shared / "data", limit=LIMIT)
    scores = senselens.score(model, task)
    right = grade(scores, core.TASKS[name].metric).outcomes.values
    assert (right.sum(), len(right)) == expected
    for item, batch in zip(task.items, batches, strict=True):
        for request, row in zip(model.scorer.encoder.encode(item).requests, batch.tolist(), strict=True):
            assert request.tokens == row[: len(request.tokens)] and not any(row[len(request.tokens) :])
    if losses:
        ours = -scores["counted_score"] / scores["counted_tokens"]
        assert np.allclose(ours, losses, atol=1e-3, equal_nan=True)


@pytest.mark.parametrize(
    ("choices", "is_chosen"), [(["it is", "it is late"], True), (["it is late", "it is"], False)]
)
def test_a_choice_that_starts_the_other_wins_only_as_the_first(tmp_path, model, choices, is_chosen):
    """None of its tokens counts. nanochat then takes the minimum of a list that holds a NaN."""
    write_jsonl(tmp_path / bundle.FOLDER / core.TASKS["core-copa"].file, [ROWS[0] | {"choices": choices}])
    scores = senselens.score(model, senselens.load_task("core-copa", data_dir=tmp_path))
    assert (choices[grade(scores, "acc_per_token").answers["prediction"][0]] == "it is") == is_chosen
    assert (scores["score"] < 0).all()


def test_a_sample_keeps_the_published_prompts_and_a_small_limit_has_enough_shots(shared):
    def load(**settings):
        return senselens.load_task("core-bigbench_operators", data_dir=shared / "data", **settings)

    whole, sampled = load(), load(sample=5)
    assert all(item in whole.items for item in sampled.items)
    assert (whole.departures, sampled.departures) == ((), ("only 5 of the 210 items were scored",))
    for item in [*load(limit=2).items, *load(shot_draw="fixed").items]:
        assert len({shot.row for shot in item.shots} - {item.row}) == 10
    assert load(shots=0).departures == ("it has 0 shots, and CORE has 10",)
    with pytest.raises(NotApplicable, match="squad"):
        senselens.load_task("core-squad", data_dir=shared / "data")


@pytest.fixture
def host(tmp_path, monkeypatch):
    """A server on this machine in place of the bundle's own. It sends `host.body`, and counts its calls."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.calls += 1
            self.send_response(200)
            self.end_headers()
            self.wfile.write(self.server.body)

    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as opened:
        for name in ("core-copa", "core-openbook_qa"):
            opened.writestr(
                f"eval_bundle/eval_data/{core.TASKS[name].file}", "\n".join(map(json.dumps, ROWS))
            )
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.calls, server.body = 0, archive.getvalue()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(bundle, "URL", f"http://127.0.0.1:{server.server_port}/eval_bundle.zip")
        monkeypatch.setattr("huggingface_hub.cached_assets_path", lambda *_, **__: tmp_path)
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_the_bundle_is_downloaded_once_and_a_broken_download_is_not_kept(host):
    whole, host.body = host.body, host.body[:100]
    with pytest.raises(UserError, match=r"Could not download CORE's data.*data_dir"):
        senselens.load_task("core-copa")
    host.body = whole
    tasks = [senselens.load_task(name) for name in ("core-copa", "core-openbook_qa", "core-copa")]
    assert host.calls == 2 and [len(task.items) for task in tasks] == [9, 9, 9]
    assert tasks[0].departures == ("the data have 9 items, and not the published 100",)
