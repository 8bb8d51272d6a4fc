# The study of docs/study.md, sized for two processor cores. Give it `--config data_dir=FOLDER`.
stages: [accuracy, finetune, robustness, attention, pruning, probing]
models: [gpt-neo-125m, smollm2-135m, HuggingFaceTB/SmolLM2-360M, gpt2]
tasks:
  - piqa
  - winogrande
  - hellaswag
  - storycloze
  - boolq
  - openbookqa-fact
  - {family: proofwriter, depth: 1, size: [4, 8]}
  - {family: entailmentbank, depth: 2, size: [4, 8]}
sample: 500
finetune:
  - {model: tiny-neo, task: {family: kth, k: [2, 4], size: [8, 16]}, recipe: scratch}

accuracy:
  models: [gpt-neo-125m, smollm2-135m, smollm2-360m]
  tasks: [piqa, winogrande, hellaswag, storycloze, boolq, openbookqa-fact]
  choices_alone: false
robustness:
  models: [gpt-neo-125m]
  tasks: [piqa, winogrande, storycloze, boolq]
  methods: [addition, replace, swap, subtraction, twins]
attention:
  models: [gpt-neo-125m, gpt2]
  tasks: [hellaswag, openbookqa-fact]
  items: 16
  layer: 6
pruning:
  models: [gpt-neo-125m]
  tasks: [piqa]
  orders: [random, least-important, most-important]
  random_seeds: 3
  fractions: [0, 0.1, 0.3, 0.5]
  order_items: 32
probing:
  models: [gpt-neo-125m, tiny-neo]
  items: 128
