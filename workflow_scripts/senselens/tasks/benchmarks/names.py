"""The built-in benchmarks by their names. A new one is a module in this folder, and a line here."""

from senselens.tasks.benchmarks import (
    boolq,
    hellaswag,
    lambada,
    piqa,
    science,
    socialiqa,
    storycloze,
    wikitext,
    winogrande,
    written,
)

BENCHMARKS = {
    "piqa": piqa.PIQA,
    "winogrande": winogrande.WINOGRANDE,
    "hellaswag": hellaswag.HELLASWAG,
    "storycloze": storycloze.STORYCLOZE,
    "boolq": boolq.BOOLQ,
    "openbookqa": science.OPENBOOKQA,
    "openbookqa-fact": science.OPENBOOKQA_WITH_FACT,
    "arc-easy": science.ARC_EASY,
    "arc-challenge": science.ARC_CHALLENGE,
    "socialiqa": socialiqa.SOCIALIQA,
    "commonsenseqa": science.COMMONSENSEQA,
    "lambada": lambada.LAMBADA,
    "wikitext": wikitext.WIKITEXT,
    "gsm8k": written.GSM8K,
    "triviaqa": written.TRIVIAQA,
    "nq-open": written.NQ_OPEN,
}
