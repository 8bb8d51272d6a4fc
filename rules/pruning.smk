# Items and a model to pruning curves, and those to a table.


rule pruning:
    input:
        summaries.stage_targets("pruning"),
    localrule: True


prune_heads = wire(jobs.prune_heads)


rule prune_heads:
    input:
        unpack(prune_heads.inputs),
    output:
        out="results/pruning/{task}/{model}.csv",
    log:
        "logs/pruning/{task}/{model}.log",
    conda:
        "../envs/senselens.yaml"
    threads: prune_heads.threads
    resources:
        **prune_heads.resources,
    params:
        **prune_heads.params,
    shell:
        STEP


pruning_table = wire(summaries.pruning_table)


rule pruning_table:
    input:
        unpack(pruning_table.inputs),
    output:
        **summaries.tables("pruning"),
    log:
        "logs/tables/pruning.log",
    localrule: True
    conda:
        "../envs/senselens.yaml"
    threads: pruning_table.threads
    resources:
        **pruning_table.resources,
    params:
        **pruning_table.params,
    shell:
        STEP
