# senselens: evaluation of language models, as one workflow. Start with README.md.

import sys
from pathlib import Path

# In a checkout, the package lies beside this file. In an installed copy it is already on the path.
sys.path.insert(0, str(Path(workflow.basedir, "workflow_scripts")))

from senselens.files.paths import REPORT
from senselens.workflow.execution import Execution

execution = Execution(workflow, config)
study = execution.study


report: "rules/captions/workflow.rst"


wildcard_constraints:
    task="[^/]+",
    model="[^/]+",
    method="[^/]+",
    shots="0|[1-9][0-9]*",


rule report:
    """Run the stages that the config chooses, and write their report. This is the default target."""
    input:
        REPORT,
    localrule: True


include: "rules/common.smk"
include: "rules/inputs.smk"


# One file for each stage that workflow_scripts/senselens/stages/__init__.py names.
for stage_name in study.stages:

    include: f"rules/{stage_name}.smk"


include: "rules/report.smk"


onstart:
    execution.start()


onsuccess:
    execution.succeed()


onerror:
    execution.fail()
