# The fine-tunes of docs/study.md. Give it `--config data_dir=FOLDER`.
stages: [accuracy, finetune]
models: [smollm2-135m]
tasks: [piqa, winogrande, hellaswag, storycloze, boolq, openbookqa-fact]
sample: 500

recipes:
  auto-240: {base: auto, max_items: 240, validation_items: 100}
  auto-1500: {base: auto, max_items: 1500, epochs: 1}
  quick-800: {base: quick, max_items: 800, epochs: 1}
  paper-no-dropout: {base: paper, dropout: 0}
  paper-b16-no-dropout: {base: paper-b16, dropout: 0}
  paper-b8-no-dropout: {base: paper-b8, dropout: 0}
finetune:
  - {model: smollm2-135m, task: [piqa, winogrande, storycloze, openbookqa-fact]}
  - {model: smollm2-135m, task: hellaswag, recipe: auto-240}
  - {model: smollm2-135m, task: boolq, recipe: auto-1500}
  - {model: gpt-neo-125m, task: openbookqa-fact}
  - {model: [bert-base-uncased, bert-large-uncased], task: openbookqa-fact, recipe: quick-800}
  - {model: gpt-neo-125m, task: storycloze, recipe: [paper-b8, paper-b16, paper]}
  - {model: gpt-neo-125m, task: storycloze, recipe: [paper-b8-no-dropout, paper-b16-no-dropout, paper-no-dropout]}
