"""A real Trainer run on a tiny model: its checkpoints as a series, and the callback."""

import shutil

import pytest
import torch
import transformers
import yaml
from safetensors.torch import load_file

import senselens
from senselens.files import read_csv, read_json, write_json
from senselens.models.folders import step_in
from senselens.study.config import ModelEntry
from senselens.study.entries import model_specs
from small_study import planned, snakemake
from tiny_models import kept_model, make_tokenizer, with_lora

TASKS = ["starter-choice", "starter-blank"]


def trained(folder, callbacks=()):
    transformers.set_seed(0)
    network = transformers.AutoModelForCausalLM.from_pretrained(kept_model("gpt2").folder)  # it has dropout
    rows = [{"input_ids": tokens, "labels": tokens} for tokens in torch.randint(4, 300, (8, 12)).tolist()]
    settings = {"max_steps": 12, "save_steps": 4, "logging_steps": 2, "per_device_train_batch_size": 2}
    arguments = transformers.TrainingArguments(
        folder, learning_rate=0.01, use_cpu=True, report_to=[], disable_tqdm=True, **settings
    )
    trainer = transformers.Trainer(network, arguments, train_dataset=rows, callbacks=list(callbacks))
    trainer.train()
    make_tokenizer("gpt2").save_pretrained(folder)
    return trainer.state.log_history


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("series")
    return folder, trained(
        folder / "out", [senselens.EvaluationCallback(TASKS, make_tokenizer("gpt2"), limit=12)]
    )


def test_the_callback_changes_neither_the_weights_nor_the_losses(run, tmp_path):
    folder, history = run
    losses = [[x["loss"] for x in log if "loss" in x] for log in (history, trained(tmp_path))]
    assert losses[0] == losses[1] and len(losses[0]) == 6
    with_it, without = (
        load_file(out / "checkpoint-12/model.safetensors") for out in (folder / "out", tmp_path)
    )
    assert all(torch.equal(with_it[name], without[name]) for name in without)


def test_a_series_gives_the_callbacks_figures_as_checkpoints_come_and_go(run, tmp_path):
    folder, history = run
    out, later = shutil.copytree(folder / "out", tmp_path / "out"), tmp_path / "out/checkpoint-12"
    config = {"stages": ["accuracy"], "models": [{"name": "run", "path": "out"}], "tasks": TASKS, "limit": 12}
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
    (later / "trainer_state.json").rename(tmp_path / "state.json")
    table = "results/tables/summary.csv"
    assert "run@12 is passed over: it is still being written" in snakemake(tmp_path, table).stdout

    (tmp_path / "state.json").rename(later / "trainer_state.json")
    shutil.rmtree(out / "checkpoint-4")
    assert planned(tmp_path)["score_items"] == len(TASKS)
    assert "\nrun@12 " in snakemake(tmp_path).stdout
    averages = read_csv(tmp_path / table).query("task == 'average'")
    logged = [
        (x["step"], x["eval_average"], x["eval_average_bits_per_byte"])
        for x in history
        if "eval_average" in x
    ]
    assert averages[["step", "value", "bits_per_byte"]].to_numpy().ravel() == pytest.approx(
        sum(logged, ()), abs=1e-5
    )
    assert (tmp_path / "results/figures/accuracy/steps.png").exists()
    assert "has been deleted" in (tmp_path / "results/report.html").read_text()

    later.rename(tmp_path / "deleted")  # as Trainer deletes its last checkpoint if an earlier one was better
    snakemake(tmp_path, table)
    assert set(read_csv(tmp_path / table)["step"]) == {4, 8, 12}

    (tmp_path / "deleted").rename(later)
    state = read_json(later / "trainer_state.json")  # as if training had started again in the same folder
    write_json(later / "trainer_state.json", state | {"log_history": [{"loss": 9}]})
    assert "it is from an earlier training run" in snakemake(tmp_path, table).stdout
    assert set(read_csv(tmp_path / table)["step"]) == {8, 12}


@pytest.mark.parametrize(
    "name",
    [
        "checkpoint-{}",
        "step_{:05}",
        "global_step_{}/huggingface",
        "epoch=0-step={}",
        "step{}-tokens4B",
        "iter_{:07}",
        "epoch_{}",
        "{}",
    ],
)
def test_trainers_names_are_ordered_by_step(tmp_path, name):
    for step in (100, 20, 300):
        shutil.copytree(kept_model("gpt2").folder, tmp_path / name.format(step))
    (tmp_path / "runs").mkdir()
    weights = tmp_path / name.format(300) / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-8])
    specs, unready = model_specs(ModelEntry(name="a", path=str(tmp_path)))
    assert [spec.name for spec in specs] == ["a@20", "a@100"] and list(unready) == ["a@300"]


def test_adapters_revisions_and_a_pattern_are_series_too(tmp_path):
    network = transformers.AutoModelForCausalLM.from_pretrained(kept_model("llama").folder)
    network.save_pretrained(tmp_path)
    with_lora(network).save_pretrained(tmp_path / "checkpoint-7")
    entries = [
        {"path": str(tmp_path)},
        {"path": f"{tmp_path}/*"},
        {"id": "pythia-70m", "revisions": ["step1000", "step8"]},
    ]
    found = [[spec.name for spec in model_specs(ModelEntry(name="a", **entry))[0]] for entry in entries]
    assert found == [["a"], ["a@7"], ["a@8", "a@1000"]]


def test_a_model_without_attention_is_passed_over_and_the_report_says_why(tmp_path):
    config = {
        "stages": ["attention", "pruning", "probing"],
        "models": [{"name": "mamba", "path": kept_model("mamba").folder}],
        "tasks": ["kth-k1-s2"],
        "limit": 4,
    }
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
    snakemake(tmp_path)
    assert read_csv(tmp_path / "results/tables/pruning.csv").empty
    assert (
        "not every layer of this mamba model has attention heads"
        in (tmp_path / "results/report.html").read_text()
    )
    assert not planned(tmp_path)


def test_a_step_may_have_a_unit():
    names = ["step_500k", "step_1M", "ckpt-1.5k", "step20-tokens2B", "checkpoint-7best", "step3_merged"]
    assert list(map(step_in, names)) == [500_000, 1_000_000, 1500, 20, 7, 3]
