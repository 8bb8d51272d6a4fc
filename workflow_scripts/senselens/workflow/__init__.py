"""Where the stages meet Snakemake: the whole config, starting a step, and deciding what is stale."""
