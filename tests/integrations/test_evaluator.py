"""The Evaluator in a plain training loop, and its folder in a study."""

import copy
import math
import os
import random
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers

import senselens
from own_gpt import BOS, GPT, QUESTIONS, Bytes, all_logits, plain_bits_per_byte, plain_nats, train_step
from senselens.errors import UserError
from senselens.files import write_jsonl
from senselens.results.readers.evaluator_folder import call_folders
from senselens.tasks.suites import bundle, core
from senselens.workflow.run_notes import write_notes
from senselens.workflow.watch import Watcher
from stored_study import plan, run_study
from tiny_models import kept_model, make_tokenizer

BITS = "eval_mine_bits_per_byte"
MINE = {"name": "mine", "eval": "mine.jsonl"}
TEXT = "abcabdabe hgfedcba " * 20


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_jsonl(Path("mine.jsonl"), QUESTIONS)
    Path("val.txt").write_text(TEXT)


def load(net, tokenizer=None):
    return senselens.load_model(all_logits(net), tokenizer=tokenizer or Bytes())


def train(steps, net=None, into="evals/run", tasks=(MINE,), rate=0.01, **settings):
    """Train a little before each of these steps, and evaluate. Return the figures and the weights."""
    net = net or GPT()
    evaluate, model = senselens.Evaluator(tasks, into=into, **settings), load(net)
    optimizer, figures, weights = torch.optim.AdamW(net.parameters(), rate), {}, {}
    for step in steps:
        if step:
            train_step(net, optimizer)
        figures[step], weights[step] = evaluate(model, step=step, tokens=48 * step), copy.deepcopy(net)
    return figures, weights


def curve(result, series="run", task="mine"):
    lines = result.summary.query("series == @series and task == @task")
    return dict(zip(lines["step"], lines["bits_per_byte"], strict=True))


def bits_of(*figures):
    return pytest.approx({step: x[BITS] for part in figures for step, x in part.items()})


def test_the_figures_are_flat_and_those_of_plain_forward_passes():
    net = GPT()
    figures = senselens.Evaluator([MINE, {"name": "val", "text": "val.txt"}], sample=100)(load(net))
    assert list(figures) == [
        *("eval_mine_acc", "eval_val_bits_per_byte", "eval_average"),
        *(BITS, "eval_average_bits_per_byte"),
    ]
    assert {type(value) for value in figures.values()} == {float}
    assert figures[BITS] == pytest.approx(plain_bits_per_byte(net))
    nats = plain_nats(all_logits(net.eval()), [BOS, *TEXT.encode()], 192)
    assert figures["eval_val_bits_per_byte"] == pytest.approx(nats / math.log(2) / len(TEXT))


@pytest.mark.parametrize("has_own_autocast", [False, True])
def test_the_training_is_the_same_to_the_last_bit(has_own_autocast):
    """The calls come inside autocast, and between the backward pass and the optimizer's step."""

    def trained(evaluates):
        net, autocast = GPT(), torch.autocast("cpu", torch.bfloat16)
        random.seed(0), np.random.seed(0)
        net.blocks[0].eval()
        optimizer = torch.optim.AdamW(net.parameters(), 0.01)

        def function(ids):
            with torch.autocast("cpu", torch.bfloat16, enabled=has_own_autocast, cache_enabled=True):
                return net(ids, ids)[0] + 0 * (random.random() + np.random.rand() + torch.rand(()))

        if evaluates:
            evaluator = senselens.Evaluator(MINE, into="evals/run")
            model = senselens.load_model(function, tokenizer=Bytes())
        for step in range(2):
            ids = torch.randint(256, (2, 9))
            with autocast:
                if evaluates:
                    evaluator(model, step=step)
                loss = net(ids, ids)[1]
            loss.backward()
            if evaluates:
                evaluator(model, step=step)
            optimizer.step()
        tensors = [*net.state_dict().values(), *(x.grad for x in net.parameters()), torch.get_rng_state()]
        return (
            [x.tolist() for x in tensors],
            [x.training for x in net.modules()],
            random.random(),
            np.random.rand(),
        )

    assert trained(evaluates=True) == trained(evaluates=False)


def test_a_second_call_tokenises_nothing_and_warns_of_nothing_again(capsys):
    write_jsonl(
        Path("open.jsonl"), [{"question": "Who?", "answer": "Ann"}, {"question": "x" * 70, "answer": "Bo"}]
    )
    tasks = [
        MINE,
        {"name": "val", "text": "val.txt"},
        {"name": "open", "eval": "open.jsonl", "format": "open"},
    ]
    tokenizer, net = Bytes(), GPT(window=64)
    evaluate, model = senselens.Evaluator(tasks), load(net, tokenizer)
    first, count = evaluate(model), tokenizer.encoded
    assert "On open, 1 of 2 items were cut" in capsys.readouterr().err
    assert evaluate(model) == first and tokenizer.encoded == count
    assert "Warning" not in capsys.readouterr().err
    # Another tokenizer does not get the first one's tokens.
    other = Bytes()
    other.encode = lambda text: [255 - x for x in text.encode()]
    other.decode = lambda tokens: Bytes().decode(255 - x for x in tokens if x != BOS)
    assert evaluate(load(net, other)) == senselens.Evaluator(tasks)(load(net, other)) != first


def test_tokens_that_are_added_later_are_used():
    network = transformers.AutoModelForCausalLM.from_pretrained(kept_model("gpt2").folder)
    model, evaluate = (
        senselens.load_model(network, tokenizer=(tokenizer := make_tokenizer("gpt2"))),
        senselens.Evaluator(MINE),
    )
    before = evaluate(model)
    tokenizer.add_tokens([" or so"])
    network.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    assert (
        evaluate(model)
        == senselens.Evaluator(MINE)(senselens.load_model(network, tokenizer=tokenizer))
        != before
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda evaluate, net: evaluate(load(net)), "each call needs its step"),
        (lambda evaluate, net: evaluate(load(net), step=1.5), "`step` is 1.5"),
        (lambda evaluate, net: evaluate(net, step=1), "what `load_model"),
        (lambda *_: senselens.Evaluator([MINE, MINE]), "Two tasks have the name 'mine'"),
        (lambda *_: senselens.Evaluator(MINE, into="val.txt/evals"), "`into` cannot be written"),
        (lambda *_: senselens.Evaluator("piqa", sampel=5), r"no argument `sampel`\. Did you mean 'sample'"),
        (lambda *_: senselens.Evaluator(MINE, inot="evals"), r"no argument `inot`\. Did you mean 'into'"),
        (lambda *_: senselens.Evaluator(MINE, n=5), r"no argument `n`\. Choose from: .*, sample, "),
        (lambda *_: senselens.EvaluationCallback(MINE, evry=5), "Did you mean 'every'"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(UserError, match=message):
        call(senselens.Evaluator(MINE, into="evals/run"), GPT())


def test_a_study_of_the_folder_has_the_logged_figures_without_any_weights():
    rows = [{"query": f"It is {n}, so", "choices": ["go", "stay here"], "gold": n % 3 % 2} for n in range(7)]
    for name in ("core-copa", "core-openbook_qa"):
        write_jsonl(Path("data", bundle.FOLDER, core.TASKS[name].file), rows)
    tasks = [{"name": "core", "data_dir": "data"}, MINE | {"shots": 1}, {"name": "val", "text": "val.txt"}]
    figures, _ = train([0, 10, 20], tasks=tasks)
    for path in ("mine.jsonl", "val.txt"):
        Path(path).unlink()
    shutil.rmtree("data")
    result = run_study(models=["evals/run"])
    for line in result.summary.itertuples():
        name = f"eval_{line.task}" + ("" if line.task in ("core", "average") else f"_{line.metric}")
        assert line.value == pytest.approx(figures[line.step][name]) and line.tokens == 48 * line.step
    assert set(result.summary["task"]) == {"core", "core-copa", "core-openbook_qa", "mine", "val", "average"}
    assert set(result.summary.query("task == 'mine'")["shots"]) == {1}
    assert "it has only 2 of the 22 tasks" in result.text and "1 run with 3 checkpoints" in result.page
    assert set(result.changes["model"]) == {"run@10", "run@20"}


@pytest.mark.parametrize("listed", [{}, {"tasks": [MINE], "shots": 1}])
def test_stored_scores_meet_a_model_that_the_workflow_scores(listed):
    """They are the same weights. The listed task has more items than were stored, in other rows."""
    weights = kept_model("gpt2").folder
    network = transformers.AutoModelForCausalLM.from_pretrained(weights)
    model = senselens.load_model(lambda ids: network(ids).logits, tokenizer=make_tokenizer("gpt2"))
    senselens.Evaluator(MINE, shots=1, sample=7, into="evals/run")(model, step=5)
    result = run_study(models=[{"name": "saved", "path": weights}, "evals/run"], **listed)
    bits = result.changes.query("task == 'mine' and metric == 'bits_per_byte'").iloc[0]
    assert (bits.model, bits.reference, bits.shots) == ("run@5", "saved", 1)
    assert bits.n > 1 and bits.difference == pytest.approx(0, abs=1e-5)


def test_items_are_paired_by_content_and_what_is_left_out_is_named():
    train([1], into="evals/a")
    write_jsonl(Path("mine.jsonl"), [QUESTIONS[0] | {"question": "New?"}, *QUESTIONS[:3:-1]])
    train([1], into="evals/b", tasks=[MINE, {"name": "val", "text": "val.txt"}])
    result = run_study(models=["evals/a", "evals/b"])
    line = result.changes.query("task == 'mine' and metric == 'bits_per_byte'").iloc[0]
    assert line.n == 5 and line.difference == pytest.approx(0, abs=1e-6)
    assert result.summary.query("task == 'mine'")["n"].tolist() == [9, 6]
    assert "its stored results have no scores on this task" in result.text
    listed = run_study(models=["evals/a", "evals/b"], tasks=[MINE])
    assert "because the study does not have their items: 4 items" in listed.page
    assert "also hold val, which `tasks` does not list" in listed.json["warnings"][0]


def test_a_resumed_run_replaces_the_steps_that_it_trains_again(capsys):
    first, weights = train([0, 10, 20, 30, 40])
    second, _ = train([20, 30], net=weights[10], rate=0.02)
    assert "Training went back to step 20, so the old scores of steps 20 to 40" in capsys.readouterr().err
    result = run_study(models=["evals/run"])
    assert curve(result) == bits_of({x: first[x] for x in (0, 10)}, second)
    assert (
        len(call_folders(Path("evals/run"))) == 7
        and "steps 20 to 40 are left out" in result.json["warnings"][0]
    )
    assert curve(run_study(models=[{"path": "evals/run", "one_run": True}])) == bits_of(first, second)


def test_scoring_a_step_again_with_the_same_weights_loses_nothing():
    figures, weights = train([0, 10, 20])
    senselens.Evaluator({"name": "val", "text": "val.txt"}, into="evals/run")(load(weights[10]), step=10)
    result = run_study(models=["evals/run"])
    assert curve(result) == bits_of(figures) and list(curve(result, task="val")) == [10]


@pytest.mark.parametrize(
    ("steps", "seed", "reason"),
    [
        ([0, 10], 0, "training started again, and step 10 has other weights"),
        ([0, 10], 1, "training started again, and step 0 has other weights"),
        ([15, 30], 1, "the weights of step 15 are unrelated to those of step 10"),
        ([50, 60], 1, "the weights of step 50 are unrelated to those of step 20"),
    ],
)
def test_a_new_run_in_an_old_folder_is_another_run(steps, seed, reason, capsys):
    old, _ = train([0, 10, 20])
    new, _ = train(steps, net=GPT(seed), rate=0.03)
    assert reason in capsys.readouterr().err
    result = run_study(models=["evals/run"])
    assert curve(result) == bits_of(new) and curve(result, "run-old1") == bits_of(old)
    assert reason in result.json["warnings"][0]


def test_two_runs_that_write_to_one_folder_at_the_same_time_stay_apart():
    runs = [(senselens.Evaluator(MINE, into="evals/run"), load(GPT(seed))) for seed in (0, 1)]
    figures = [[evaluate(model, step=step)[BITS] for evaluate, model in runs] for step in (1, 2, 3)]
    result = run_study(models=["evals/run"])
    assert [*curve(result, "run-old1").values(), *curve(result).values()] == pytest.approx(
        np.transpose(figures).ravel()
    )


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_kill_during_a_call_loses_only_that_call(monkeypatch):
    """The kill comes when the first task's scores are written, and the second's are not."""
    tasks = [MINE, {"name": "val", "text": "val.txt"}]
    figures, weights = train([0, 10], tasks=tasks)
    if not (child := os.fork()):
        try:
            torch.set_num_threads(1)
            monkeypatch.setattr("senselens.integrations.folder_writer.sha256", kill_at_scores)
            train([20], net=weights[10], tasks=tasks)
        finally:
            os._exit(0)
    assert os.waitpid(child, 0)[1] == signal.SIGKILL and list(Path("evals/run/calls").glob(".*/mine.csv"))
    assert curve(run_study(models=["evals/run"])) == bits_of(figures)
    resumed, _ = train([20], net=weights[10], tasks=tasks)
    assert curve(run_study(models=["evals/run"])) == bits_of(figures, resumed)


def kill_at_scores(path):
    if path.suffix == ".csv":
        os.kill(os.getpid(), signal.SIGKILL)
    return path.read_text()


def test_a_run_that_has_diverged_does_not_pass_the_gate_on_its_earlier_steps():
    _, weights = train([0, 10])
    torch.nn.init.constant_(weights[10].head.bias, math.nan)
    with pytest.raises(UserError, match="not a number"):
        train([20], net=weights[10])
    assert "not a number" in " ".join(run_study(models=["evals/run"]).json["not_judged"])


def test_scores_that_were_edited_are_refused():
    train([0])
    (path,) = Path("evals/run").glob("calls/*/mine.csv")
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:-2]))
    with pytest.raises(UserError, match="is not as the Evaluator wrote it"):
        run_study(models=["evals/run"])


def test_other_stages_skip_a_folder_of_results_and_say_so():
    train([0])
    finetune = {"model": "run", "task": "starter-choice"}
    study = plan(models=["evals/run"], stages=["accuracy", "pruning", "audit", "finetune"], finetune=finetune)
    assert {x["stage"] for x in study.skipped() if "has no weights" in x["reason"]} == {
        "pruning",
        "audit",
        "finetune",
    }
    with pytest.raises(UserError, match="`chat` can change nothing"):
        plan(models=[{"path": "evals/run", "chat": True}])


def test_a_watch_sees_each_new_call():
    write_notes(notes := Path("notes.json"), entries=[{"name": "new", "runs": ["evals/new-s*"]}])
    watcher = Watcher(notes)
    assert not watcher.look()
    _, weights = train([0], into="evals/new-s0")
    first = watcher.look()
    train([10], net=weights[0], into="evals/new-s0")
    assert len(first) == 1 and len(watcher.look() - first) == 1 and not Path("results").exists()
