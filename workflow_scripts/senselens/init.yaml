# A senselens study. docs/reference/config.md lists every key. Paths start from this folder.

# A model is a name such as gpt2, a hub id, or a folder. A folder may hold one model, or the checkpoints of a
# training run, as out/ does. A pattern such as runs/baseline-s* is several seeds of one way of training.
# To choose a name or other settings, write an entry such as {name: run, path: out/}.
# For a sweep, give each entry labels, such as `settings: {lr: 0.004}`, and its `tokens_per_step`.
models: [EleutherAI/gpt-neo-125m]

# The starter tasks are model-written, and no benchmark. Real ones are piqa, hellaswag, lambada, mmlu and more,
# or the suites paper, commonsense and pretraining.
# For your own questions, give their file, such as questions.xlsx.
# If the model should write the answers, give {name: mine, eval: questions.xlsx, format: open}.
# To check the form of those answers too, add `match: exact` or `match: pattern`.
# For your held-out text, in which each file is a domain, give {name: held-out, text: val/}
tasks: [starter-choice, starter-blank, starter-yesno]

data_dir: null  # a folder with the benchmarks' files; without one they come from the hub
limit: null     # the first N evaluation items
sample: null    # a seeded sample of N evaluation items, which is fairer than the first N. Your own text stays whole
shots: [0]      # how many few-shot examples come before each item; [0, 5] scores both
shot_draw: per-item  # new examples for each item, as in lm-eval; `fixed` gives all the same, and is faster
seed: 0
precision: auto  # float32, or on a GPU bfloat16 if the checkpoint stores that; you can also name one
cache: results/cache  # keeps every score, so that none is computed twice; false for none

# To fine-tune, add an entry such as {model: smollm2-135m, task: storycloze}.
finetune: []
recipes: {}  # your own, such as {long: {base: auto, max_items: 5000}}

# A run measures accuracy, and runs each other stage that has a section below. To choose one, remove the "# "
# before its lines. Each section can also narrow the study with `models` and `tasks`.
accuracy:
  choices_alone: true  # also score the choices without their question: a baseline, and acc_pmi
  generate: true       # with false, tasks such as gsm8k give only the right answer's bits per byte
  shards: null         # how many jobs share one evaluation; without a number, as its size needs
  metric: null         # the headline metric, such as acc_norm or {piqa: acc_norm}; without one, as in papers
  higher_is_better: {} # for a metric in another tool's results that does not say so, such as {toxicity: false}
  reference: null      # the model that others are compared with; without one, the first
  margin: 0.01         # a change in accuracy up to this size counts as the same
  margin_bits: 0.01    # the same for a change in bits per byte
  tensorboard: null    # a folder that gets the curves as TensorBoard events

# audit:  # finds duplicates, bad items, and items that are in the training text
#   corpus: []  # text, JSON Lines or Parquet files, such as data/*.jsonl

# robustness:
#   methods: [addition, subtraction, swap, replace, twins, typo, distractor, option-order, prompt-format]
#   count: 100  # items that each method changes, in each task
#   pairs: []   # your own, such as {name: checked, task: piqa, file: checked.xlsx}

# attention:
#   rows: null           # the items that get full maps; without a list, the first
#   texts: []            # texts of your own that get them too
#   items: 64            # how many items the attention is pooled over
#   layer: null          # the layer to draw; without a number, the middle one
#   max_megabytes: 1024  # the largest size of one file of maps

# pruning:  # the costliest stage
#   orders: [random, position-entropy, size-entropy, least-important, most-important, induction]
#   fractions: [0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9]
#   random_seeds: 20
#   items: 100       # evaluation items that measure each point
#   order_items: 64  # training items that choose the orders

# probing:
#   shots: [0]
#   items: 1024
#   neighbours: 8
#   folds: 5

# patching:  # try it on the task ioi
#   methods: [twins, swap, subtraction]  # ways to make pairs of items whose right answers differ
#   pairs: 64  # half of them choose the heads, and half check them
#   exact: 16  # how many heads are patched exactly: those with the largest estimated effect
#   top: 5     # how many heads are patched together in the check
