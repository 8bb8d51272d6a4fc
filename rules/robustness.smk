# Items to pairs, pairs and a model to answers, and answers to the robustness tables.


rule robustness:
    input:
        summaries.stage_targets("robustness"),
    localrule: True


make_pairs = wire(jobs.make_pairs)


rule make_pairs:
    input:
        unpack(make_pairs.inputs),
    output:
        out="results/pairs/{task}/{method}.jsonl",
    log:
        "logs/pairs/{task}/{method}.log",
    conda:
        "../envs/senselens.yaml"
    threads: make_pairs.threads
    resources:
        **make_pairs.resources,
    params:
        **make_pairs.params,
    shell:
        STEP


export_pairs = wire(jobs.export_pairs)


rule export_pairs:
    input:
        unpack(export_pairs.inputs),
    output:
        out="results/pairs/{task}/{method}.{suffix}",
    log:
        "logs/pairs/{task}/{method}.{suffix}.log",
    wildcard_constraints:
        suffix="xlsx|csv",
    localrule: True
    conda:
        "../envs/senselens.yaml"
    threads: export_pairs.threads
    resources:
        **export_pairs.resources,
    params:
        **export_pairs.params,
    shell:
        STEP


score_pairs = wire(jobs.score_pairs)


rule score_pairs:
    input:
        unpack(score_pairs.inputs),
    output:
        out="results/robustness/{task}/{model}.csv",
    log:
        "logs/robustness/{task}/{model}.log",
    conda:
        "../envs/senselens.yaml"
    threads: score_pairs.threads
    resources:
        **score_pairs.resources,
    params:
        **score_pairs.params,
    shell:
        STEP


robustness_tables = wire(summaries.robustness_tables)


rule robustness_tables:
    input:
        unpack(robustness_tables.inputs),
    output:
        **summaries.tables("robustness"),
    log:
        "logs/tables/robustness.log",
    localrule: True
    conda:
        "../envs/senselens.yaml"
    threads: robustness_tables.threads
    resources:
        **robustness_tables.resources,
    params:
        **robustness_tables.params,
    shell:
        STEP
