"""One command on a training run with held-out text, written answers and a benchmark."""

import random

import pytest
import yaml

from senselens.files import read_csv, read_json, write_jsonl
from small_study import snakemake
from trainer_folder import TASK, Trainer

QUESTIONS = [{"question": f"What comes after {n}?", "answer": str(n + 1)} for n in range(4)]
TASKS = [TASK, {"name": "held-out", "text": "val/*"}, {"name": "mine", "eval": QUESTIONS, "format": "open"}]


def run(folder, *targets, **more):
    config = {"models": [{"name": "run", "path": "out"}], "tasks": TASKS, "limit": 12, **more}
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    snakemake(folder, *targets)
    return read_csv(folder / "results/tables/summary.csv").set_index(["task", "model"]).sort_index()


def test_a_run_gets_its_curves_by_domain_and_keeps_them_when_a_checkpoint_is_deleted(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    trainer, lots = Trainer(), random.Random(0)
    trainer.save_steps(100, 200)
    texts = [" ".join(f"w{lots.randrange(999)}" for _ in range(40)) for _ in range(20)]
    write_jsonl(tmp_path / "val/web.jsonl", ({"text": text} for text in texts[:8]))
    (tmp_path / "val/book.txt").write_text(" ".join(texts[8:]))
    (tmp_path / "corpus.txt").write_text(texts[0])
    first = run(tmp_path, audit={"corpus": "corpus.txt"}, pruning={"tasks": ["held-out", "mine"]})

    assert first.loc[("held-out", "run@200"), "metric"] == "bits_per_byte"
    for column in ("value", "bits_per_byte"):
        mean = (first.loc[TASK, column] + first.loc["mine", column]) / 2
        assert list(first.loc["average", column]) == pytest.approx(list(mean))
    tables = {path.stem: read_csv(path) for path in tmp_path.glob("results/tables/*.csv")}
    assert list(tables["categories"]["category"]) == ["book", "web"] * 2
    assert list(tables["changes"].query("task == 'held-out'")["metric"]) == ["bits_per_byte"]
    assert len(read_csv(tmp_path / "results/audit/held-out.csv").query("flag == 'in-corpus'")) == 1
    assert read_csv(tmp_path / "results/answers/mine/run@200/k0.csv")["chosen"].notna().any()
    page = (tmp_path / "results/report.html").read_text()
    assert all(x in page for x in ("Loss on held-out text", "Written answers", "the task has no choices"))
    assert read_json(tmp_path / "results/summary.json")

    trainer.delete(100)
    second = run(
        tmp_path,
        "results/tables/summary.csv",
        accuracy={"generate": False, "metric": {TASK: "bits_per_byte"}},
    )
    assert set(second["metric"]) == {"bits_per_byte"} and list(second["deleted"]) == [1, 0] * 4
    assert list(second["value"]) == pytest.approx(list(first["bits_per_byte"]), rel=1e-4)
