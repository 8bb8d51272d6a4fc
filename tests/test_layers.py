"""Imports point one way, and planning and reporting never wait for torch."""

import subprocess
import sys

from senselens.workflow.fingerprint import PACKAGE, parse

LAYERS = [
    {"errors", "files", "items", "stats", "step"},
    {"tasks"},
    {"models"},
    {"scoring"},
    {"finetune", "pairs", "attention"},
    {"robustness", "pruning", "probing"},
    {"reporting"},
    {"workflow", "api"},
    {"cli"},
]
MODULES = [
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts)
    for path in PACKAGE.rglob("*.py")
    if path.stem != "__init__"
]


def test_no_module_imports_from_a_layer_above_its_own():
    level = {name: number for number, names in enumerate(LAYERS) for name in names}
    upward = [
        (module, other)
        for module in MODULES
        for other in parse(module)[1]
        if level[other.partition(".")[0]] > level[module.partition(".")[0]]
    ]
    assert not upward


def test_planning_and_reporting_import_no_torch():
    light = ", ".join(f"senselens.{name}" for name in MODULES if name.startswith(("workflow.", "reporting.")))
    subprocess.run(
        [sys.executable, "-c", f"import sys, {light}; assert 'torch' not in sys.modules"], check=True
    )
