# Items to reworded pairs, pairs and a model to answers, and answers to the robustness tables and figures.

from senselens.stages.robustness.pairs.methods import ENGLISH_METHODS, METHODS
from senselens.files.paths import PAIR_ANSWERS, PAIRS
from senselens.models.fetch import local_files
from senselens.stages.robustness.plan import PAIRS_SHEET, TOOL, answering_work, built_in_methods, editing_work
from senselens.stages.robustness.plan import pairs_files, sheet_of, tool_file
from senselens.study.entries import model_spec

ROBUSTNESS = study.sections["robustness"]
ROBUSTNESS_TABLES = tables("robustness", "pairs", "option_order", "prompt_formats")


ruleorder: make_pairs > import_pairs


rule robustness:
    input:
        ROBUSTNESS_TABLES,
        figures("robustness"),
    localrule: True


rule fetch_tool:
    """The model that proposes edits, or the one that judges them."""
    output:
        TOOL,
    log:
        log_of(TOOL),
    wildcard_constraints:
        role="judge|proposer",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        options=options(model=lambda w: model_spec(getattr(ROBUSTNESS, w.role))),
        reads=reads(lambda w: local_files(model_spec(getattr(ROBUSTNESS, w.role)))),
    shell:
        step("models.fetch.fetch_model --out {output:q} {params.options:q}", flags="{params.reads:q} ")


rule make_pairs:
    """Items and reworded copies of them, by a built-in method."""
    input:
        evaluation=items("eval"),
        judge=lambda w: tool_file(w.method, "judge"),
        proposer=lambda w: tool_file(w.method, "proposer"),
    output:
        PAIRS,
    log:
        log_of(PAIRS),
    wildcard_constraints:
        method="|".join(built_in_methods(study, METHODS)),
    conda:
        ENVIRONMENT
    threads: threads_for(editing_work)
    resources:
        **resources_for(editing_work),
    params:
        options=options(method=lambda w: w.method, count=ROBUSTNESS.count, seed=study.config.seed),
        runs_model=lambda w: "--model" if w.method in ENGLISH_METHODS else "",
    shell:
        step(
            "stages.robustness.pairs.make.make_pairs --items {input.evaluation:q} --judge {input.judge:q}"
            " --proposer {input.proposer:q} --out {output:q} {params.options:q}",
            flags="{params.runs_model} ",
        )


rule import_pairs:
    """Pairs from a sheet that the config lists under robustness.pairs."""
    input:
        items("eval"),
    output:
        PAIRS,
    log:
        log_of(PAIRS),
    localrule: True
    conda:
        ENVIRONMENT
    params:
        options=options(method=lambda w: w.method, sheet=lambda w: sheet_of(study, w.task, w.method)),
        reads=reads(lambda w: [sheet_of(study, w.task, w.method)]),
    shell:
        step(
            "stages.robustness.pairs.sheet.import_sheet --items {input:q} --out {output:q}"
            " {params.options:q}",
            flags="{params.reads:q} ",
        )


rule export_pairs:
    """Pairs as a sheet, for a person to check."""
    input:
        PAIRS,
    output:
        PAIRS_SHEET,
    log:
        "logs/pairs/{task}/{method}.{suffix}.log",
    wildcard_constraints:
        suffix="xlsx|csv",
    localrule: True
    conda:
        ENVIRONMENT
    shell:
        step("stages.robustness.pairs.sheet.export_sheet --pairs {input:q} --out {output:q}")


rule score_pairs:
    """A model's answers to both items of each pair."""
    input:
        model=model_file,
        evaluation=measured_items,
        pairs=lambda w: pairs_files(study, w.task),
    output:
        PAIR_ANSWERS,
    log:
        log_of(PAIR_ANSWERS),
    conda:
        ENVIRONMENT
    threads: threads_for(answering_work)
    resources:
        **resources_for(answering_work),
    params:
        options=options(metric=metric, precision=precision),
    shell:
        model_step(
            "stages.robustness.answers.score_pairs --model {input.model:q} --items {input.evaluation:q}"
            " --pairs {input.pairs:q} --out {output:q} {params.options:q}"
        )


rule robustness_tables:
    """The robustness rates, and how many items each method could change."""
    input:
        answers=study.files("robustness", PAIR_ANSWERS),
        pair_files=pairs_files(study),
    output:
        ROBUSTNESS_TABLES,
    log:
        "logs/tables/robustness.log",
    localrule: True
    conda:
        ENVIRONMENT
    shell:
        step(
            "stages.robustness.tables.robustness_tables --answers {input.answers:q}"
            " --pair-files {input.pair_files:q} --out {output:q}"
        )


rule robustness_figures:
    """Each model's rates, by task and method."""
    input:
        tables=ROBUSTNESS_TABLES,
    output:
        figures_output("robustness"),
    log:
        "logs/figures/robustness.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        options=options(manifest=manifest_for("robustness")),
    shell:
        step(
            "stages.robustness.figures.robustness_figures --tables {input.tables:q} --out {output:q}"
            " {params.options:q}"
        )
