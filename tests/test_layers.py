"""Imports point one way. Planning imports no large library, and tables, figures and pages no torch."""

import ast
import subprocess
import sys
from graphlib import CycleError, TopologicalSorter
from importlib.util import resolve_name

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


def imports_as_written(module):
    """Return the package's modules that one imports, also inside functions and only for type checking."""
    if module not in BY_NAME:
        return read_module(module)[1]
    names = set()  # `read_module` says of these that they import every module
    for node in ast.walk(ast.parse(modules()[module].read_bytes())):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            origin = resolve_name("." * node.level + (node.module or ""), module.rpartition(".")[0] or module)
            inner = (f"{origin}.{alias.name}" for alias in node.names)
            names |= {name if name in modules() else origin for name in inner}
    return names & modules().keys()


def test_no_modules_import_each_other_in_a_circle():
    try:
        TopologicalSorter({module: imports_as_written(module) for module in modules()}).prepare()
    except CycleError as error:
        pytest.fail(f"These modules import each other: {' <- '.join(error.args[1])}")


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
        (
            [name for name in modules() if name.startswith("senselens.verdicts.")],
            {"torch", "snakemake", "datasets"},
        ),
    ],
    ids=["planning", "launching", "reporting and serving", "verdicts"],
)
def test_what_is_not_imported(imported, unwanted):
    code = f"import sys, {', '.join(imported)}; assert not {unwanted} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
