# Items and a model to attention tensors and head scores, and those to a table and the viewer.


rule attention:
    input:
        summaries.stage_targets("attention"),
    localrule: True


save_attention = wire(jobs.save_attention)


rule save_attention:
    input:
        unpack(save_attention.inputs),
    output:
        out="results/attention/{task}/{model}.npz",
    log:
        "logs/attention/{task}/{model}.log",
    conda:
        "../envs/senselens.yaml"
    threads: save_attention.threads
    resources:
        **save_attention.resources,
    params:
        **save_attention.params,
    shell:
        STEP


score_heads = wire(jobs.score_heads)


rule score_heads:
    input:
        unpack(score_heads.inputs),
    output:
        out="results/heads/{model}.csv",
        induction="results/heads/{model}.npz",
    log:
        "logs/heads/{model}.log",
    conda:
        "../envs/senselens.yaml"
    threads: score_heads.threads
    resources:
        **score_heads.resources,
    params:
        **score_heads.params,
    shell:
        STEP


heads_table = wire(summaries.heads_table)


rule heads_table:
    input:
        unpack(heads_table.inputs),
    output:
        **summaries.tables("attention"),
    log:
        "logs/tables/attention.log",
    localrule: True
    conda:
        "../envs/senselens.yaml"
    threads: heads_table.threads
    resources:
        **heads_table.resources,
    params:
        **heads_table.params,
    shell:
        STEP


build_viewer = wire(summaries.build_viewer)


rule build_viewer:
    input:
        unpack(build_viewer.inputs),
    output:
        out=report(summaries.VIEWER, caption="captions/viewer.rst", category="attention"),
    log:
        "logs/viewer.log",
    localrule: True
    conda:
        "../envs/senselens.yaml"
    threads: build_viewer.threads
    resources:
        **build_viewer.resources,
    params:
        **build_viewer.params,
    shell:
        STEP
