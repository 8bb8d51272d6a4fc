"""Every kind of exported table compiles and fits, in one column and in two: `make test-latex`.

It needs `pdflatex`, with the package booktabs.
"""

import subprocess

import pytest

from planted_study import HOSTILE, TABLES, Planted
from senselens.results.manifest import TaskRole
from senselens.tasks.catalogue import SUITES

DOCUMENT = r"""\documentclass[%s]{article}
\usepackage{booktabs,graphicx}
\usepackage[T1]{fontenc}
\begin{document}
%s
\end{document}
"""


@pytest.fixture(scope="module")
def exports(tmp_path_factory):
    study = Planted(tmp_path_factory.mktemp("results"))
    tasks = ["piqa", "boolq", "hellaswag", "winogrande", "storycloze", "openbookqa-fact", "kth-k2-s4"]
    for task in tasks:
        study.task(task, category=lambda row: "ab"[row % 2])
        for number, model in enumerate([HOSTILE, "a-long-name-" * 5, *(f"model-{n}" for n in range(6))]):
            study.scores(task, model, range(30 + 5 * number))
    for task in SUITES["core"]:  # each gets a long note below the table
        protocol = {"name": "CORE", "shots": 0, "metric": "acc"}
        study.task(task, protocol=protocol, departures=[f"only 100 of the {len(task)},000 items were scored"])
        study.roles[task] = TaskRole(in_average=False, suite="core", own_shots=(0,))
        study.scores(task, "model-0", range(40))
    for seed in range(2):
        study.tuned("piqa", "model-0", range(80), seed=seed)
    pairs = study.pairs("piqa", "addition") + study.pairs("piqa", "swap", "flipped")
    study.answers("piqa", HOSTILE, pairs, {"swap": 3})
    study.heads("model-0")
    study.pruning("piqa", "model-0")
    study.probes("kth-k2-s4", "model-0", 0.5)
    study.report(*TABLES, benchmarks=tasks[:6])
    return study.root / "exports"


@pytest.mark.parametrize("columns", ["onecolumn", "twocolumn"])
def test_the_tables_compile_and_stay_inside_the_page(exports, tmp_path, columns):
    files = sorted(exports.glob("*.tex"))
    assert len(files) >= 14
    body = "\n".join(f"Text.\\input{{{path}}}\\clearpage" for path in files)
    (tmp_path / "paper.tex").write_text(DOCUMENT % (columns, body))
    command = ["pdflatex", "-halt-on-error", "-no-shell-escape", "-interaction=batchmode", "paper.tex"]
    status = subprocess.run(command, cwd=tmp_path).returncode
    log = (tmp_path / "paper.log").read_text(errors="replace")
    assert status == 0, log[-2000:]
    assert not [line for line in log.splitlines() if "Overfull" in line or "too large" in line]
