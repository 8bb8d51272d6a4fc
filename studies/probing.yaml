# The grid of Hou et al. 2023 (arXiv 2310.14491), as far as open models and data allow. It needs GPUs, and
# `--config data_dir=FOLDER` with ProofWriter and EntailmentBank.
stages: [finetune, pruning, probing]
models: [llama-1-7b]
tasks:
  - {family: proofwriter, depth: [0, 1], size: [2, 4, 8, 12, 16, 20, 24]}
  - {family: deduction, depth: [0, 1], size: [2, 4, 8, 12, 16, 20, 24]}
  - {family: entailmentbank, depth: [1, 2], size: [4, 8, 12, 16, 20, 24]}

recipes:
  # 15 passes over 65,536 lists make about a million examples.
  lists: {base: scratch, learning_rate: 5.0e-5, epochs: 15, mixed_precision: gpu}
finetune:
  - {model: gpt2, task: {family: kth, k: [1, 2, 3, 4, 5, 6, 7, 8], size: 16}, recipe: lists}

pruning:
  tasks: [kth]
  models: [gpt2]
  orders: [random, position-entropy, size-entropy]
  items: 1024
probing:
  shots: [4]  # for pretrained models; a fine-tuned one takes none
