# A Slurm cluster with a shared file system: snakemake --profile profiles/slurm
# Needs the package snakemake-executor-plugin-slurm. Copy this folder to set your partition and account.
executor: slurm
jobs: 100
local-cores: 2
retries: 2  # each retry asks for as much memory and time again
latency-wait: 60
slurm-requeue: true  # after pre-emption

# The GPUs that the whole run may hold at once. On a cluster without any: --resources gpu=0
resources:
  gpu: 16
  gpu_gb: 40  # the memory of one GPU
  # gpu_bfloat16: 1  # if all of them compute in bfloat16, as an A100 or H100 does, and a V100 or T4 does not

# If the nodes have fewer than 8 cores:
# max-threads: 4

# default-resources:
#   slurm_partition: gpu
#   slurm_account: my-project

# To fine-tune each model on several GPUs, give it a process for each:
# set-resources:
#   fine_tune: {gpu: 4, processes: 4}
