# Items and a model to pages that explain its answers.

from senselens.files.paths import EXPLANATIONS
from senselens.stages.explanations.plan import (
    explained_items,
    explained_models,
    explained_names,
    explaining_work,
)


rule explanations:
    input:
        study.files("explanations", EXPLANATIONS),
    localrule: True


rule explain_rows:
    """For each of a few mistakes, a page on the tokens, words, layers and heads that decided the answer."""
    input:
        models=lambda w: explained_models(study, w.model),
        evaluation=lambda w: explained_items(study, w.task, w.model),
    output:
        directory(EXPLANATIONS),
    log:
        "logs/explanations/{task}/{model}.log",
    conda:
        ENVIRONMENT
    threads: threads_for(explaining_work)
    resources:
        **resources_for(explaining_work),
    params:
        options=options(
            rows=study.sections["attention"].rows,
            searched=study.sections["attention"].items,
            metric=metric,
            precisions=lambda w: [execution.precisions.of(name) for name in explained_names(study, w.model)],
            labels=lambda w: [study.subject(name).label(w.task) for name in explained_names(study, w.model)],
        ),
    shell:
        model_step(
            "stages.explanations.explain.explain_rows --models {input.models:q} --items {input.evaluation:q}"
            " --out {output:q} {params.options:q}"
        )
