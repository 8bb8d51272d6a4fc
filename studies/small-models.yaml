# The study of docs/study.md, sized for two processor cores. Give it `--config data_dir=FOLDER`.
models:
  - {id: gpt-neo-125m, shots: [0, 5]}
  - gpt2
  - smollm2-135m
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

# One pass over as many items as take about five minutes; StoryCloze has only 360, and gets `quick` whole.
recipes:
  quick-300: {base: quick, epochs: 1, max_items: 300, validation_items: 100}
  quick-1200: {base: quick, epochs: 1, max_items: 1200, validation_items: 100}
finetune:
  - {model: gpt-neo-125m, task: [storycloze, openbookqa-fact], recipe: quick}
  - {model: gpt-neo-125m, task: [piqa, winogrande], recipe: quick-1200}
  - {model: gpt-neo-125m, task: [hellaswag, boolq], recipe: quick-300}
  - {model: bert-base-uncased, task: storycloze, recipe: quick}
  - {model: bert-base-uncased, task: winogrande, recipe: quick-1200}
  - {model: tiny-neo, task: {family: kth, k: [1, 2, 4], size: [8, 16]}, recipe: scratch}

accuracy:
  tasks: [piqa, winogrande, hellaswag, storycloze, boolq, openbookqa-fact, kth]
robustness:
  models: [gpt-neo-125m]
  tasks: [piqa, winogrande, hellaswag, storycloze, boolq, openbookqa-fact]
attention:
  models: [gpt-neo-125m, gpt2]
  tasks: [hellaswag, openbookqa-fact]
  items: 32
pruning:
  models: [gpt-neo-125m]
  tasks: [piqa, storycloze]
probing:
  models: [gpt-neo-125m, tiny-neo]
  items: 500
