"""The manual's commands run, its configs are valid, and its links lead somewhere."""

import re
import shlex
import shutil
import subprocess

import pandas as pd
import pytest
import yaml
from transformers import AutoModelForCausalLM, AutoTokenizer

import senselens
from senselens.files import read_csv, write_csv
from senselens.workflow.read_config import read_config
from small_study import ROOT, SENSELENS, write_questions
from tiny_models import save_tiny

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
# Tiny models stand in for those on the hub, and a starter task for the benchmarks.
STAND_INS = {
    "HuggingFaceTB/SmolLM2-135M": "./second",
    "smollm2-135m": "./second",
    "gpt2": "./first",
    "starter-choice, starter-blank, starter-yesno": "starter-choice",
    "tasks=commonsense": "tasks=starter-choice",
    "pretraining": "starter-choice",
    "window=1024": "window=128",
}


def blocks(page, language):
    """Return the text of each block of code in this language."""
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def with_stand_ins(text):
    return re.sub("|".join(STAND_INS), lambda match: STAND_INS[match[0]], text)


def run_commands(page, folder, start="senselens "):
    """Run each of the page's commands that begins with `start`, and yield what it printed."""
    for line in "".join(blocks(page, "sh")).splitlines():
        if line.startswith(start):
            done = subprocess.run(
                [SENSELENS, *shlex.split(with_stand_ins(line))[1:]],
                cwd=folder,
                capture_output=True,
                text=True,
            )
            assert done.returncode == 0, done.stdout + done.stderr
            yield done.stdout


@pytest.fixture
def folder(tmp_path):
    for seed, name in enumerate(("first", "second")):
        shutil.copytree(
            save_tiny(tmp_path / name, "gpt2", seed=seed), tmp_path / f"out/checkpoint-{seed + 1}"
        )
    write_questions(tmp_path / "questions.csv")
    pd.read_csv(tmp_path / "questions.csv").to_excel(tmp_path / "questions.xlsx", index=False)
    return tmp_path


def test_the_readmes_commands(folder, monkeypatch):
    runs = ["old-s0", "old-s1", "new-s0", "new-s1"]
    for seed, run in enumerate(runs):
        save_tiny(folder / "runs" / run, "gpt2", seed=seed)
    monkeypatch.chdir(folder)
    (loop,) = blocks(ROOT / "README.md", "python")
    net, tokenizer = AutoModelForCausalLM.from_pretrained("first"), AutoTokenizer.from_pretrained("first")
    exec(with_stand_ins(loop), {"senselens": senselens, "net": net, "tokenizer": tokenizer, "step": 5})
    scored_by_command = [
        read_csv(folder / "results/tables/accuracy.csv")[["task", "model"]]
        .drop_duplicates()
        .to_numpy()
        .tolist()
        for _ in run_commands(ROOT / "README.md", folder, "senselens run ")
    ]
    assert scored_by_command == [
        [["starter-choice", "first"], ["starter-choice", "second"]],
        [["starter-choice", "out@1"], ["starter-choice", "out@2"]],
        [["starter-choice", "run@5"]],
        [["starter-choice", run.replace("-", ".")] for run in runs],
        [["questions", "first"]],
    ]


def test_the_readmes_comparison_of_results(tmp_path):
    for name, right in (("old", 10), ("new", 30)):
        rows = pd.DataFrame(
            {"task": "code", "item": range(40), "value": [item < right for item in range(40)]}
        )
        write_csv(tmp_path / f"logs/{name}/results.csv", rows)
    (printed,) = run_commands(ROOT / "README.md", tmp_path, "senselens compare ")
    assert "new is better than old on code. Accuracy rose by 50.0 points" in printed


def test_the_page_on_a_training_loop_ends_with_a_verdict(tmp_path, monkeypatch):
    page = ROOT / "docs/how-to/training-loop.md"
    (script,) = (block for block in blocks(page, "python") if block.startswith("import"))
    assert sum(bool(re.search(r"senselens\.|evaluate\(", line)) for line in script.splitlines()) == 3
    monkeypatch.chdir(tmp_path)
    exec(script, {})
    (printed,) = run_commands(page, tmp_path)
    line = read_csv(tmp_path / "results/tables/changes.csv").query("model == 'fast'").iloc[0]
    assert (line.reference, line.verdict, line.noise) == ("slow", "better", "seeds")
    assert "fast (3 runs" in printed and "fast is better than slow" in printed


def test_the_tutorial(folder):
    (config,) = blocks(ROOT / "docs/tutorial.md", "yaml")
    (folder / "config.yaml").write_text(with_stand_ins(config) + "limit: 30\n")
    compared, _, reworded = run_commands(ROOT / "docs/tutorial.md", folder)
    assert re.search(r"second (is|and) .*first", compared) and "Robustness:" in reworded
    assert (folder / "why.html").exists() and (
        folder / "results/answers/starter-choice/first/k0.csv"
    ).exists()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_pages_configs_and_links(page):
    for config in blocks(page, "yaml"):
        if "set-resources" not in config:  # which is a part of a profile
            read_config([], yaml.safe_load(config))
    for target in re.findall(r"\]\((?!https:)([^)]+)\)", page.read_text()):
        name, _, anchor = target.partition("#")
        linked = page.parent / name if name else page
        assert linked.exists(), target
        titles = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles], target
