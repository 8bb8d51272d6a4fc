# Data to items, and models' names to their files. These rules run on the machine that has the network.

from senselens.files.paths import MODEL
from senselens.models.fetch import local_files
from senselens.tasks.splits import part_and_shots


rule make_items:
    """Read one part of a task from its files or from the hub. In `eval-k5`, each item has five shots."""
    output:
        ITEMS,
    log:
        log_of(ITEMS),
    wildcard_constraints:
        part="train|(?:eval|heldout)(?:-k[1-9][0-9]*)?",
    priority: 3  # so that the long jobs can start early
    localrule: True
    conda:
        ENVIRONMENT
    params:
        options=options(
            task=lambda w: study.task(w.task),
            part=lambda w: part_and_shots(w.part)[0],
            shots=lambda w: part_and_shots(w.part)[1],
            shot_draw=lambda w: study.config.shot_draw if "-k" in w.part else "per-item",
            limit=lambda w: None if w.part == "train" else study.config.limit,
            sample=lambda w: None if w.part == "train" else study.sample(w.task),
            seed=items_seed,
        ),
        reads=reads(items_sources),
    shell:
        step(
            "tasks.splits.make_items --out {output:q} {params.options:q}",
            flags="{params.reads:q} ",
        )


rule fetch_model:
    """Download a model if it is on the hub, and record where it lies and its revision."""
    output:
        MODEL,
    log:
        log_of(MODEL),
    priority: 3  # so that the long jobs can start early
    localrule: True
    conda:
        ENVIRONMENT
    params:
        options=options(model=lambda w: study.base(w.model)),
        reads=reads(lambda w: local_files(study.base(w.model))),
    shell:
        step("models.fetch.fetch_model --out {output:q} {params.options:q}", flags="{params.reads:q} ")
