# The whole study of "GPT-Neo for commonsense reasoning" (arXiv 2211.15593), for a cluster. It has had only a
# dry run. GPT-Neo 350M and GPT-3 have no public weights; docs/reference/models.md says how to add a folder or a server.
stages: [accuracy, finetune, robustness, attention]
limit: null
sample: null
precision: float32
models:
  - gpt-neo-125m
  - gpt-neo-1.3b
  - gpt-neo-2.7b
  - gpt-j-6b
  - gpt-neox-20b
  - llama-1-7b
  - llama-1-13b
  - llama-1-33b
  - llama-1-65b
  - llama-2-7b
  - llama-2-13b
  - llama-2-70b
  # mpt-7b and mpt-30b are reported to be gone from the hub. If you have copies, add their folders.
  - falcon-7b
  - falcon-40b
  - fairseq-dense-125m
  - fairseq-dense-1.3b
  - fairseq-dense-2.7b
  - fairseq-dense-13b
tasks: &benchmarks [piqa, winogrande, hellaswag, storycloze, boolq, openbookqa-fact]
shots: [0, 5]

finetune:
  - model: [gpt-neo-125m, gpt-neo-1.3b, gpt-neo-2.7b]
    task: *benchmarks
    recipe: [paper, paper-b16, paper-b8]
  - {model: [bert-base-uncased, bert-large-uncased], task: *benchmarks, recipe: paper}

robustness:
  models: [gpt-neo-125m, gpt-neo-1.3b, gpt-neo-2.7b]
attention:
  models: [gpt-neo-2.7b]
  tasks: [hellaswag, openbookqa-fact]
  layer: 6
