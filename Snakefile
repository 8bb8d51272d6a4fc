# senselens: how well a language model answers commonsense questions, and why. Start with README.md.

import sys
from pathlib import Path

# In a checkout, the package lies beside this file. In an installed copy it is already on the path.
sys.path.insert(0, str(Path(workflow.basedir, "workflow_scripts")))

from senselens.workflow import jobs, summaries
from senselens.workflow.job import STEP
from senselens.workflow.run import Run

this_run = Run(workflow, config)
wire = this_run.wire


report: "rules/captions/workflow.rst"


wildcard_constraints:
    task="[^/]+",
    model="[^/]+",
    method="[^/]+",
    shots="0|[1-9][0-9]*",


rule report:
    """The default: the stages that the config chooses, and their report."""
    input:
        "results/report.html",
        [summaries.stage_targets(stage) for stage in this_run.study.config.stages],
    localrule: True


include: "rules/inputs.smk"
include: "rules/accuracy.smk"
include: "rules/finetune.smk"
include: "rules/robustness.smk"
include: "rules/attention.smk"
include: "rules/pruning.smk"
include: "rules/probing.smk"
include: "rules/report.smk"


onstart:
    this_run.check_hub_ids()


onsuccess:
    this_run.show_results()


onerror:
    this_run.show_faults()
