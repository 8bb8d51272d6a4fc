"""The stages, in the order of the report. Each has a folder here, and a file of its name in rules/."""

from senselens.stages import accuracy, attention, finetune, patching, probing, pruning, robustness

STAGES = (
    accuracy.STAGE,
    finetune.STAGE,
    robustness.STAGE,
    attention.STAGE,
    pruning.STAGE,
    probing.STAGE,
    patching.STAGE,
)
