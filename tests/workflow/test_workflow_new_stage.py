"""The stage that docs/development.md shows how to add."""

import re

from senselens.files import read_csv
from small_study import ROOT, copy_workflow, snakemake


def test_a_stage_is_one_folder_one_rule_file_and_two_lines(tmp_path):
    workflow = copy_workflow(tmp_path / "checkout")
    manual = (ROOT / "docs/development.md").read_text()
    files = dict(re.findall(r"```python\n# (\S*lengths\S*)\n(.*?)```", manual, re.DOTALL))
    assert len(files) == 4
    files["workflow_scripts/senselens/stages/lengths/__init__.py"] = ""
    for name, code in files.items():
        (workflow / name).parent.mkdir(exist_ok=True)
        (workflow / name).write_text(code)
    with (workflow / "workflow_scripts/senselens/stages/__init__.py").open("a") as stages:
        stages.write("from senselens.stages.lengths.plan import LENGTHS\nSTAGES = (*STAGES, LENGTHS)\n")
    study = tmp_path / "study"
    study.mkdir()
    (study / "q.csv").write_text("question,A,B,answer\nIs ice cold?,yes,no,A\n")
    (study / "config.yaml").write_text(
        "{models: [tiny-neo], tasks: [{name: mine, eval: q.csv}], lengths: {unit: words}}"
    )
    snakemake(study, workflow=workflow)
    table = read_csv(study / "results/tables/lengths.csv")
    assert table.to_dict("records") == [
        {"task": "mine", "length": len(["Question:", "Is", "ice", "cold?", "Answer:"])}
    ]
    assert "Prompt lengths" in (study / "results/report.html").read_text()
