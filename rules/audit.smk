# Items, the training text and scores to flags on the items, and to what those flags change.

from senselens.files.paths import FLAGGED
from senselens.stages.audit import plan as audit_plan

AUDITED_TASKS, AUDITED_MODELS = audit_plan.audited_tasks(study), audit_plan.compared_with(study)
ALL_FLAGS = [FLAGGED.format(task=task) for task in AUDITED_TASKS]
ALL_LEAKS = [audit_plan.LEAKS.format(file=key) for key in audit_plan.corpus_files(study)]
SCANNED = [audit_plan.SCANNED] if ALL_LEAKS else []


rule audit:
    input:
        tables("audit", "audit_verdicts"),
        SCANNED,
    localrule: True


rule find_leaks:
    """The items that one file of the training text holds. A new file scans only itself."""
    input:
        [ITEMS.format(task=task, part="eval") for task in AUDITED_TASKS],
    output:
        audit_plan.LEAKS,
    log:
        log_of(audit_plan.LEAKS),
    wildcard_constraints:
        file="[0-9a-f]+",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=4000,
        runtime=lambda w, attempt: attempt * audit_plan.scan_minutes(study, w.file),
    params:
        options=options(file=lambda w: audit_plan.corpus_files(study)[w.file]),
        reads=reads(lambda w: [audit_plan.corpus_files(study)[w.file]]),
    shell:
        step(
            "stages.audit.leaks.find_leaks --items {input:q} --out {output:q} {params.options:q}",
            flags="{params.reads:q} ",
        )


rule count_scanned:
    """How many files, documents and words of the training text were scanned. No text is a refusal."""
    input:
        ALL_LEAKS,
    output:
        audit_plan.SCANNED,
    log:
        log_of(audit_plan.SCANNED),
    localrule: True
    conda:
        ENVIRONMENT
    params:
        options=options(left_out=audit_plan.left_out_of_corpus(study)),
    shell:
        step("stages.audit.scanned.count_scanned --leaks {input:q} --out {output:q} {params.options:q}")


rule find_copies:
    """Exact and near copies among a task's items, and in its training split."""
    input:
        items("eval"),
    output:
        audit_plan.COPIES,
    log:
        log_of(audit_plan.COPIES),
    localrule: True
    conda:
        ENVIRONMENT
    params:
        options=options(task=lambda w: study.task(w.task)),
        reads=reads(lambda w: audit_plan.training_files(study, w.task)),
    shell:
        step(
            "stages.audit.copies.find_copies --items {input:q} --out {output:q} {params.options:q}",
            flags="{params.reads:q} ",
        )


rule flag_items:
    """All flags of one task, each with its evidence."""
    input:
        evaluation=items("eval"),
        leaks=ALL_LEAKS,
        scanned=SCANNED,  # so that no flags are written for a corpus without text
        copies=audit_plan.COPIES,
        scores=lambda w: audit_plan.scores_files(study, w.task),
    output:
        FLAGGED,
    log:
        log_of(FLAGGED),
    localrule: True
    conda:
        ENVIRONMENT
    params:
        options=options(manifest=manifest_for("audit"), voters=list(AUDITED_MODELS)),
    shell:
        step(
            "stages.audit.flags.flag_items --items {input.evaluation:q} --leaks {input.leaks:q}"
            " --copies {input.copies:q} --scores {input.scores:q} --out {output:q} {params.options:q}"
        )


rule audit_tables:
    """Each model's score with and without the items of each flag."""
    input:
        flags=ALL_FLAGS,
        scores=audit_plan.scores_files(study),
    output:
        tables("audit"),
    log:
        "logs/tables/audit.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        options=options(manifest=manifest_for("audit"), pairs=AUDITED_MODELS),
    shell:
        step(
            "stages.audit.tables.audit_tables --flags {input.flags:q} --scores {input.scores:q}"
            " --out {output:q} {params.options:q}"
        )


rule changed_verdicts:
    """The study's verdicts, made again without the items of each flag."""
    input:
        flags=ALL_FLAGS,
        scores=JUDGED_SCORES,
        stored_items=STORED_ITEMS,
    output:
        tables("audit_verdicts"),
    log:
        "logs/tables/audit_verdicts.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        options=options(manifest=manifest_for("audit", reads_stored=True)),
        scores=all_of(JUDGED_SCORES),
    shell:
        step(
            "stages.audit.changed_verdicts.changed_verdicts --flags {input.flags:q} --scores {params.scores:q}"
            " --items {input.stored_items:q} --out {output:q} {params.options:q}"
        )
