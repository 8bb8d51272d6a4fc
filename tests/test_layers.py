"""Imports point one way. Planning imports no large library, and tables, figures and pages no torch."""

import subprocess
import sys

import pytest

from senselens.code_hash import PACKAGE, read_module

LAYERS = [
    {"errors", "files", "items", "stats", "paths", "process", "step", "code_hash", "lineage", "terminal"},
    {"tasks"},
    {"models"},
    {"scoring"},
    {"report"},
    {"study"},
    {"stages"},
    {"workflow", "api"},
    {"cli", "callback", "lm_eval_model"},
]
MODULES = [
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
    for path in PACKAGE.rglob("*.py")
    if path != PACKAGE / "__init__.py"
]
SHOWN = [name for name in MODULES if name.endswith(("tables", "figures", "section", "viewer", "page"))]


def test_no_module_imports_from_a_layer_above_its_own():
    level = {name: number for number, names in enumerate(LAYERS) for name in names}
    upward = [
        (module, other)
        for module in MODULES
        for other in read_module(module)[1]
        if level[other.split(".")[1]] > level[module.split(".")[1]]
    ]
    assert not upward


@pytest.mark.parametrize(
    ("modules", "unwanted"),
    [
        (["senselens.workflow.run"], {"torch", "pandas", "matplotlib"}),
        (["senselens.workflow.steps", "senselens.lineage"], {"snakemake", "datasets", "numpy"}),
        (SHOWN, {"torch"}),
    ],
    ids=["planning", "launching", "reporting"],
)
def test_what_is_not_imported(modules, unwanted):
    code = f"import sys, {', '.join(modules)}; assert not {unwanted} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
