# Sources to items, and models to cards. These rules run on the machine that has the network.

make_items = wire(jobs.make_items)


rule make_items:
    input:
        unpack(make_items.inputs),
    output:
        out="results/items/{task}/{part}.jsonl",
    log:
        "logs/items/{task}/{part}.log",
    wildcard_constraints:
        part="eval|train|heldout",
    localrule: True
    conda:
        "../envs/senselens.yaml"
    threads: make_items.threads
    resources:
        **make_items.resources,
    params:
        **make_items.params,
    shell:
        STEP


fetch_model = wire(jobs.fetch_model)


rule fetch_model:
    input:
        unpack(fetch_model.inputs),
    output:
        out="results/models/{model}.json",
    log:
        "logs/models/{model}.log",
    localrule: True
    conda:
        "../envs/senselens.yaml"
    threads: fetch_model.threads
    resources:
        **fetch_model.resources,
    params:
        **fetch_model.params,
    shell:
        STEP


fetch_tool = wire(jobs.fetch_tool)


rule fetch_tool:
    input:
        unpack(fetch_tool.inputs),
    output:
        out="results/tools/{role}.json",
    log:
        "logs/tools/{role}.log",
    wildcard_constraints:
        role="judge|proposer",
    localrule: True
    conda:
        "../envs/senselens.yaml"
    threads: fetch_tool.threads
    resources:
        **fetch_tool.resources,
    params:
        **fetch_tool.params,
    shell:
        STEP
