# Items and a model to scores, and scores to the accuracy tables.


rule accuracy:
    input:
        summaries.stage_targets("accuracy"),
    localrule: True


score_items = wire(jobs.score_items)


rule score_items:
    """Scores all items or, if they are many, merges their shards."""
    input:
        unpack(score_items.inputs),
    output:
        out="results/scores/{task}/{model}/k{shots}.csv",
    log:
        "logs/scores/{task}/{model}/k{shots}.log",
    conda:
        "../envs/senselens.yaml"
    threads: score_items.threads
    resources:
        **score_items.resources,
    params:
        **score_items.params,
    shell:
        STEP


score_shard = wire(jobs.score_shard)


rule score_shard:
    input:
        unpack(score_shard.inputs),
    output:
        out="results/shards/{task}/{model}/k{shots}.{shard}-of-{shards}.csv",
    log:
        "logs/shards/{task}/{model}/k{shots}.{shard}-of-{shards}.log",
    wildcard_constraints:
        shard="[0-9]+",
        shards="[1-9][0-9]*",
    conda:
        "../envs/senselens.yaml"
    threads: score_shard.threads
    resources:
        **score_shard.resources,
    params:
        **score_shard.params,
    shell:
        STEP


accuracy_tables = wire(summaries.accuracy_tables)


rule accuracy_tables:
    input:
        unpack(accuracy_tables.inputs),
    output:
        **summaries.tables("accuracy"),
    log:
        "logs/tables/accuracy.log",
    localrule: True
    conda:
        "../envs/senselens.yaml"
    threads: accuracy_tables.threads
    resources:
        **accuracy_tables.resources,
    params:
        **accuracy_tables.params,
    shell:
        STEP
