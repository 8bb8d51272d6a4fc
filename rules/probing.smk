# Reasoning items and a model to pooled attention, that to probe scores, and those to tables.


rule probing:
    input:
        summaries.stage_targets("probing"),
    localrule: True


save_features = wire(jobs.save_features)


rule save_features:
    input:
        unpack(save_features.inputs),
    output:
        out="results/attention/{task}/{model}/k{shots}.npz",
    log:
        "logs/attention/{task}/{model}/k{shots}.log",
    conda:
        "../envs/senselens.yaml"
    threads: save_features.threads
    resources:
        **save_features.resources,
    params:
        **save_features.params,
    shell:
        STEP


run_probes = wire(jobs.run_probes)


rule run_probes:
    input:
        unpack(run_probes.inputs),
    output:
        out="results/probes/{task}/{model}.csv",
        subsets="results/noise/{task}/{model}.csv",
    log:
        "logs/probes/{task}/{model}.log",
    conda:
        "../envs/senselens.yaml"
    threads: run_probes.threads
    resources:
        **run_probes.resources,
    params:
        **run_probes.params,
    shell:
        STEP


probing_tables = wire(summaries.probing_tables)


rule probing_tables:
    input:
        unpack(probing_tables.inputs),
    output:
        **summaries.tables("probing"),
    log:
        "logs/tables/probing.log",
    localrule: True
    conda:
        "../envs/senselens.yaml"
    threads: probing_tables.threads
    resources:
        **probing_tables.resources,
    params:
        **probing_tables.params,
    shell:
        STEP
