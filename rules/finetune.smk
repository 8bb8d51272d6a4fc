# A model and training items to a checkpoint, and its scores to the fine-tuning tables.


rule finetune:
    input:
        summaries.stage_targets("finetune"),
    localrule: True


fine_tune = wire(jobs.fine_tune)


rule fine_tune:
    input:
        unpack(fine_tune.inputs),
    output:
        out=directory("results/checkpoints/{model}"),
    log:
        "logs/checkpoints/{model}.log",
    conda:
        "../envs/senselens.yaml"
    threads: fine_tune.threads
    resources:
        **fine_tune.resources,
    params:
        **fine_tune.params,
    shell:
        STEP


finetune_tables = wire(summaries.finetune_tables)


rule finetune_tables:
    input:
        unpack(finetune_tables.inputs),
    output:
        **summaries.tables("finetune"),
    log:
        "logs/tables/finetune.log",
    localrule: True
    conda:
        "../envs/senselens.yaml"
    threads: finetune_tables.threads
    resources:
        **finetune_tables.resources,
    params:
        **finetune_tables.params,
    shell:
        STEP
