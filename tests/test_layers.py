"""Imports point one way. Planning imports no large library, and tables, figures and pages no torch."""

import subprocess
import sys

import pytest

from senselens.files.code_hash import dependencies, modules, read_module

LAYERS = [
    {"errors", "files", "grouping", "items"},
    {"statistics"},
    {"results"},
    {"verdicts"},
    {"tasks"},
    {"models"},
    {"engines"},
    {"scoring"},
    {"interpret"},
    {"report"},
    {"study"},
    {"stages"},
    {"workflow", "api"},
    {"integrations"},
    {"cli"},
]
BY_NAME = {"senselens", "senselens.workflow.calls", "senselens.workflow.launch", "senselens.workflow.report"}
IMPORTS = [
    (module.split("."), other.split("."))
    for module in modules().keys() - BY_NAME  # these import modules by their names
    for other in read_module(module)[1]
]
SHOWN = [name for name in modules() if name.endswith(("tables", "figures", "section", "viewer", "page"))]


def test_no_module_imports_from_a_layer_above_its_own():
    level = {name: number for number, names in enumerate(LAYERS) for name in names}
    assert not [(module, other) for module, other in IMPORTS if level[other[1]] > level[module[1]]]


def test_no_stage_imports_another():
    within = [(a[2], b[2]) for a, b in IMPORTS if a[1] == b[1] == "stages" and len(a) > 2 and len(b) > 2]
    assert within and all(stage == other for stage, other in within)


def test_scores_depend_only_on_the_code_that_scores():
    marking = {"senselens.tasks.lm_eval_loading", "senselens.tasks.lm_eval_files"}
    folders = {name.split(".")[1] for name in dependencies("senselens.stages.accuracy.scores") - marking}
    assert folders == {"errors", "files", "grouping", "items", "models", "engines", "scoring", "stages"}


@pytest.mark.parametrize(
    ("imported", "unwanted"),
    [
        (["senselens.workflow.execution"], {"torch", "pandas", "matplotlib"}),
        (["senselens.workflow.lineage", "senselens.stages"], {"snakemake", "datasets", "numpy"}),
        ([*SHOWN, "senselens.engines.server", "senselens.scoring.scorer"], {"torch"}),
        ([x for x in modules() if x.startswith("senselens.verdicts.")], {"torch", "snakemake", "datasets"}),
    ],
    ids=["planning", "launching", "reporting and serving", "verdicts"],
)
def test_what_is_not_imported(imported, unwanted):
    code = f"import sys, {', '.join(imported)}; assert not {unwanted} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
