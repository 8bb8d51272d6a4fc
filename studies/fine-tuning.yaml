# The recipe auto on six benchmarks, and the paper's recipe at three batch sizes, as in docs/study.md.
# Give it `--config data_dir=FOLDER`.
stages: [accuracy, finetune]
models: &models [gpt-neo-125m, smollm2-135m]
tasks: [piqa, winogrande, hellaswag, storycloze, boolq, openbookqa-fact]
sample: 500
accuracy:
  choices_alone: false

# The items of BoolQ and HellaSwag are long, so they get fewer. No other setting differs.
recipes:
  auto-short: {base: auto, max_items: 240, validation_items: 100}
  paper-no-dropout: {base: paper, dropout: 0}
  paper-b16-no-dropout: {base: paper-b16, dropout: 0}
  paper-b8-no-dropout: {base: paper-b8, dropout: 0}
finetune:
  - {model: *models, task: [piqa, winogrande, storycloze, openbookqa-fact], recipe: auto}
  - {model: *models, task: [hellaswag, boolq], recipe: auto-short}
  - {model: gpt-neo-125m, task: storycloze, recipe: [paper-b8, paper-b16, paper]}
  - {model: gpt-neo-125m, task: storycloze, recipe: [paper-b8-no-dropout, paper-b16-no-dropout, paper-no-dropout]}
