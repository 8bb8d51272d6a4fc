# The demo that `make run` runs. A --configfile takes its place.
# Start a study of your own in another folder, with `senselens init`.
# docs/reference/config.md describes every key.

stages: [accuracy, audit, finetune, robustness, attention, pruning, probing, patching]
models: [EleutherAI/gpt-neo-125m]
tasks: [starter-choice, starter-blank, starter-yesno, ioi]  # model-written or generated, and no benchmark

# A tiny model learns to find the second smallest of four numbers, so that there is something to probe.
finetune:
  - {model: tiny-neo, task: kth-k2-s4, recipe: scratch}

# The demo keeps these stages small.
audit: {tasks: [starter-choice, starter-blank, starter-yesno]}
robustness: {tasks: [starter-choice, starter-blank]}
pruning: {models: [tiny-neo], fractions: [0, 0.2, 0.4, 0.6, 0.8]}
patching: {tasks: [ioi], exact: 4}
