"""The audit as a whole: its table of scores, and a study with a corpus."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
import yaml

import senselens
from planted_study import Page, Planted
from senselens.files import read_csv, write_csv
from senselens.stages.audit.leaks import find_leaks
from senselens.stages.audit.scanned import count_scanned
from senselens.stages.audit.tables import audit_tables
from small_study import planned, snakemake
from tiny_models import kept_model

SHEET = Path(__file__).with_name("faulty.csv")


@pytest.fixture
def study(tmp_path):
    planted = Planted(tmp_path)
    planted.task("t", n=400)
    return planted


@pytest.mark.parametrize(("base", "raised"), [(range(0, 400, 2), 1), ({*range(0, 400, 2), *range(95)}, 0)])
def test_flagged_items_that_are_merely_easier_raise_no_score(study, base, raised):
    study.scores("t", "base", base)
    study.scores("t", "m", {*range(0, 400, 2), *range(100), *range(101, 130, 2)})
    write_csv(flags := study.root / "audit/t.csv", pd.DataFrame({"row": range(100), "flag": "in-corpus"}))
    out = study.root / "tables/audit.csv"
    audit_tables([out], [flags], study.files("scores/t/*/k0.csv"), study.manifest(), {"m": "base"})
    line = read_csv(out).iloc[0]
    assert list(line[["flagged", "n", "value", "value_without", "raised"]]) == [
        100,
        400,
        265 / 400,
        0.55,
        raised,
    ]


def test_a_corpus_of_empty_files_is_refused(study):
    (study.root / "a.jsonl").touch()
    find_leaks(out := study.root / "a.csv", study.files("items/t/eval.jsonl"), study.root / "a.jsonl")
    with pytest.raises(senselens.UserError, match=r"audit\.corpus has no text.*a\.jsonl"):
        count_scanned(study.root / "scanned.json", [out], [])


def test_a_study_with_a_corpus(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/a.txt").write_text("Hello.\n<b>WHAT melts when it is left in the sun</b> An ice cube.")
    (tmp_path / "data/README.md").write_text("Notes on the data.")
    (tmp_path / "data/empty.jsonl").touch()
    config = {
        "models": [{"name": "m", "path": kept_model("gpt2").folder}],
        "tasks": [{"name": "mine", "eval": str(SHEET)}],
        "stages": ["audit"],
        "audit": {"corpus": "data/*"},
    }
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
    snakemake(tmp_path)
    flags = read_csv(tmp_path / "results/audit/mine.csv")
    assert list(flags) == ["row", "flag", "evidence"]
    assert flags.loc[0, "evidence"].startswith("data/a.txt, line 2: “WHAT melts") and flags.loc[0, "row"] == 0
    assert Page((tmp_path / "results/report.html").read_text()).rows("audit_flags")[0][:3] == [
        "mine",
        "1",
        "3",
    ]
    said = "Scanned for leaks: 1 file, with 1 document and 13 words. Empty: 1 more file."
    for name in ("summary.txt", "report.html"):
        text = " ".join((tmp_path / "results" / name).read_text().split())
        assert said in text and "not documents: data/README.md" in text
    (tmp_path / "data/b.txt").write_text("More.")
    assert planned(tmp_path)["find_leaks"] == 1


def test_a_model_that_cannot_be_loaded_leaves_the_others_their_audit(tmp_path):
    weights = shutil.copytree(kept_model("gpt2").folder, tmp_path / "broken") / "model.safetensors"
    intact = weights.read_bytes()
    weights.write_bytes(b"cut short")
    config = {
        "models": [{"name": "m", "path": kept_model("gpt2").folder}, {"name": "bad", "path": "broken"}],
        "tasks": [{"name": "mine", "eval": str(SHEET)}],
        "stages": ["audit"],
    }
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
    assert snakemake(tmp_path, check=False).returncode
    page = Page((tmp_path / "results/report.html").read_text())
    assert (
        "bad on mine: Could not load" in page.texts("#missing li")[0]
        and page.rows("audit_flags")[0][2] == "3"
    )
    assert set(read_csv(tmp_path / "results/tables/audit.csv")["model"]) == {"m"}
    weights.write_bytes(intact)
    assert planned(tmp_path)["flag_items"] == 1
