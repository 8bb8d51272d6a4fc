# One machine with one or more GPUs: snakemake --profile profiles/gpu
# The GPUs are counted when the run starts, and each job gets its own. To use only some, set CUDA_VISIBLE_DEVICES.
cores: all
retries: 1  # a retry asks for twice the memory

# To fine-tune each model on several GPUs, give it a process for each:
# set-resources:
#   fine_tune: {gpu: 4, processes: 4}
