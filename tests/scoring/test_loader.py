"""Checkpoints in a trainer's own format, scored through the user's function."""

import os
import shutil
import sys
import time
from pathlib import Path

import pytest
import torch

import own_gpt
from own_gpt import GPT, QUESTIONS, plain_bits_per_byte, train_step
from senselens.errors import UserError
from senselens.files import ALSO_READ, write_json, write_jsonl
from senselens.files.paths import SCORES
from senselens.workflow.lineage import reason_to_rebuild, run_recorded
from senselens.workflow.run_notes import write_notes
from senselens.workflow.watch import Watcher
from stored_study import plan, run_study

MINE = {"name": "mine", "eval": "mine.jsonl"}
LOADER = """
import json, torch, senselens
import my_network

def load(path, device):
    shape = json.load(open("shape.json"))
    net, scale = my_network.GPT(width=shape["width"]), my_network.SCALE * shape.get("scale", 1)
    file = path if path.is_file() else path / "inner/weights.pth"
    net.load_state_dict(torch.load(file, map_location=device))
    return senselens.load_model(lambda ids: scale * net(ids, ids)[0], tokenizer=my_network.Bytes())

def broken(path, device):
    return {}["no such key"]

def bare(path, device):
    return my_network.GPT()
"""
LAYOUTS = {"files": "out/model_{:06d}.pt", "folders": "out/step-{:08d}/inner/weights.pth"}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr("senselens.models.loader_layouts.QUIET_SECONDS", 0)
    write_jsonl(Path("mine.jsonl"), QUESTIONS)
    write_json(Path("shape.json"), {"width": 16})
    Path("my_loader.py").write_text(LOADER)
    write_network(scale=1)
    yield
    forget_modules()


def forget_modules():
    """Each job of the workflow is a new process."""
    ALSO_READ.clear()
    for name in ("my_loader", "my_network"):
        sys.modules.pop(name, None)


def write_network(scale, remark=""):
    Path("my_network.py").write_text(f"{Path(own_gpt.__file__).read_text()}\nSCALE = {scale}\n{remark}")
    forget_modules()


def save(layout, *steps):
    """Save a checkpoint for each step, as nanochat or litgpt does, and return each one's bits per byte."""
    net, bits = GPT(), {}
    optimizer = torch.optim.AdamW(net.parameters(), 0.01)
    for at, step in enumerate(steps):
        train_step(net, optimizer)
        (path := Path(LAYOUTS[layout].format(step))).parent.mkdir(parents=True, exist_ok=True)
        torch.save(net.state_dict(), path)
        os.utime(path, (time.time() - 100 + at,) * 2)
        torch.save({}, path.with_name(f"optim_{step:06d}_rank0.pt"))
        write_json(path.with_name(f"meta_{step:06d}.json"), {})
        bits[step] = plain_bits_per_byte(net)
    return bits


def entry(path="out", loader="load"):
    return {"name": "run", "path": path, "loader": f"my_loader.py:{loader}"}


def study(**changes):
    for folder in plan(models=[entry(**changes)], tasks=[MINE]).folders:
        folder.remember()
    return run_study(models=[entry(**changes)], tasks=[MINE])


def curve(result):
    lines = result.summary.query("task == 'mine'")
    return dict(zip(lines["step"], lines["bits_per_byte"], strict=True))


def delete(layout, step):
    path = Path(LAYOUTS[layout].format(step))
    path.unlink() if layout == "files" else shutil.rmtree(path.parents[1])


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_series_is_scored_and_keeps_its_deleted_checkpoints(layout):
    bits = save(layout, 10, 20, 30)
    assert curve(study()) == pytest.approx(bits)
    delete(layout, 10)
    result = study()
    assert curve(result) == pytest.approx(bits) and not result.json["not_compared"]
    assert result.summary.query("task == 'mine'")["deleted"].tolist() == [1, 0, 0]


@pytest.mark.parametrize(
    ("layout", "path"), [("files", "out/model_000010.pt"), ("folders", "out/step-00000010")]
)
def test_one_file_or_folder_is_a_single_model(layout, path):
    bits = save(layout, 10)
    (line,) = study(path=path).summary.query("task == 'mine'").itertuples()
    assert (line.model, line.bits_per_byte) == ("run", pytest.approx(bits[10]))


def test_what_is_cut_short_or_has_no_step_is_named():
    save("files", 10, 20)
    shutil.copy("out/model_000010.pt", "out/best.pt")
    os.truncate("out/model_000020.pt", 999)
    planned = plan(models=[entry()], tasks=[MINE])
    assert list(planned.models) == ["run@10"] and "leaves out best.pt" in planned.notices[0]
    assert [*planned.unready().values()] == [["out/model_000020.pt"]]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_watch_holds_a_checkpoint_until_it_is_scored(layout):
    bits = save(layout, 10, 20)
    write_notes(notes := Path("notes.json"), entries=[entry()])
    Watcher(notes).look()
    delete(layout, 10)
    assert curve(study()) == pytest.approx(bits)


@pytest.mark.parametrize(
    "change",
    [
        lambda: write_network(scale=2),
        lambda: Path("my_loader.py").write_text(LOADER.replace("[0]", "[0] / 2")),
        lambda: write_json(Path("shape.json"), {"width": 16, "heads": 4}),
    ],
    ids=["a module that it imports", "its own file", "a file that it reads"],
)
def test_a_change_to_her_code_makes_the_scores_stale(change):
    save("files", 10)
    study()
    out = Path(SCORES.format(task="mine", model="run@10", shots=0))
    files = ["--model=results/models/run@10.json", "--items=results/items/mine/eval.jsonl", f"--out={out}"]
    words = ["stages.accuracy.scores.score_items", *files, "--precision=float32", "--choices-alone=false"]
    forget_modules()
    run_recorded(words, [])
    Path("notes.txt").write_text("This file is not read.")
    assert reason_to_rebuild(words, [], [out]) is None
    change()
    assert "the code of its `loader`" in reason_to_rebuild(words, [], [out])


@pytest.mark.parametrize(
    ("change", "is_compared"),
    [
        (lambda: write_network(1, "# A new remark."), True),
        (lambda: write_network(2), False),
        (lambda: write_json(Path("shape.json"), {"width": 16, "scale": 2}), False),
    ],
)
def test_a_deleted_checkpoint_is_not_compared_if_the_loader_now_gives_other_scores(change, is_compared):
    save("files", 10, 20)
    study()
    delete("files", 10)
    change()
    assert study().changes.empty != is_compared


@pytest.mark.parametrize(
    ("names", "steps"),
    [
        (["gpt_100.pt", "gpt_200.pt", "best/model.pt"], [100, 200]),
        (["step-1/model.pt", "step-1/ema.pt", "step-1/DONE", "step-2/model.pt", "best.pt"], [1, 2]),
        (["step-1/model_and_optim.pt", "seed_2.pt"], [1]),
    ],
)
def test_more_layouts(names, steps, monkeypatch):
    monkeypatch.setattr("senselens.models.loader_layouts.QUIET_SECONDS_IF_LACKING", 0)
    for name in names:
        (path := Path("out", name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(name if path.suffix else "")
    planned = plan(models=[entry()], tasks=[MINE])
    assert [x.step for x in planned.checkpoints.values()] == steps
    assert f"leaves out {Path(names[-1]).parts[0]}" in planned.notices[0]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"loader": "broken"},
            r'(?s)model_000010.pt.\nTraceback[^\n]*\n  File "[^"]*my_loader.py", line 13.*KeyError',
        ),
        ({"loader": "bare"}, "returns a GPT. End it with"),
        ({"loader": "lod"}, "has no function 'lod'. Did you mean 'load'"),
        ({"loader": "load()"}, "as in model.py:load"),
        ({"path": "missing.pt"}, "no file or folder missing.pt"),
    ],
)
def test_her_errors(changes, message):
    save("files", 10)
    with pytest.raises(UserError, match=message):
        study(**changes)


def test_planning_runs_none_of_her_code_and_stages_that_look_inside_skip_the_model():
    save("files", 10)
    Path("my_loader.py").write_text("raise SystemExit")
    stages = ["accuracy", "robustness", "attention", "pruning", "patching"]
    planned = plan(models=[entry()], tasks=["starter-blank"], stages=stages)
    assert {x["stage"] for x in planned.skipped() if "gives only its logits" in x["reason"]} == set(
        stages[2:]
    )
    assert planned.cases("robustness")
    with pytest.raises(UserError, match=r"no config\.json"):
        plan(models=[{"path": "out"}])
