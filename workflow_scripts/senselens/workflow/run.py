"""One run of the workflow: what the Snakefile does before the first job and after the last."""

import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from senselens.errors import UserError, suggest, without_traceback
from senselens.models.catalogue import CATALOGUE
from senselens.models.fetch import look_up
from senselens.workflow.job import Job, Wiring
from senselens.workflow.read_config import read_config
from senselens.workflow.resources import visible_gpus
from senselens.workflow.study import Study

REPORT = Path("results/report.html")
SUMMARY = Path("results/summary.txt")


class Run:
    def __init__(self, workflow: Any, overrides: Mapping[str, Any]) -> None:
        self.workflow, self.started = workflow, time.time()
        with without_traceback():
            self.study = Study(
                read_config(
                    [
                        Path(workflow.basedir, "config.yaml"),
                        Path("config.yaml"),
                        *map(Path, workflow.configfiles),
                    ],
                    overrides,
                )
            )
        if Path("results/items").exists() and not any(Path(".snakemake").glob("metadata*/*")):
            print(
                "Warning: .snakemake/ has no record of the results here, so changed settings, data or code "
                "will not rebuild them. Bring that folder along, or run once with --forceall.",
                file=sys.stderr,
            )
        self.gpus = workflow.global_resources.get("gpu").value
        if self.gpus is None:
            self.gpus = len(visible_gpus()) if workflow.local_exec else 0
            workflow.register_resource("gpu", self.gpus)
        own_environments = {method.name for method in workflow.deployment_settings.deployment_method}
        self.python = "python" if "CONDA" in own_environments else sys.executable

    def wire(self, plan: Callable[..., Job]) -> Wiring:
        return Wiring(self.study, self.gpus, self.python, plan)

    def check_hub_ids(self) -> None:
        """Ask the hub about the models that this run will fetch, so that a mistyped one costs no work."""
        fetched = [
            job.wildcards.model for job in self.workflow.dag.needrun_jobs() if job.name == "fetch_model"
        ]
        with without_traceback():
            for spec in map(self.study.base, fetched):
                try:
                    if spec.place == "hub":
                        look_up(spec)
                except UserError as error:
                    hint = suggest(spec.name, CATALOGUE)
                    mistyped = spec.name not in CATALOGUE and hint.startswith("Did")
                    raise UserError(f"{error} {hint}" if mistyped else str(error)) from None

    def show_results(self) -> None:
        if SUMMARY.exists() and SUMMARY.stat().st_mtime >= self.started:
            print(f"\n{SUMMARY.read_text(encoding='utf-8')}\nReport: {REPORT.resolve()}\n")

    def show_faults(self) -> None:
        """Repeat each failed step's message, which other jobs' output may have pushed off the screen."""
        faults = {}
        for log in sorted(Path("logs").rglob("*.log")):
            if log.stat().st_mtime >= self.started:
                _, found, fault = log.read_text(encoding="utf-8", errors="replace").rpartition("senselens: ")
                if found:
                    faults[fault.strip()] = log
        for fault, log in faults.items():
            print(f"\nsenselens: {fault}\n(from {log})", file=sys.stderr)
        print("\nFinished results are kept. Mend the cause, and run the same command again.", file=sys.stderr)
