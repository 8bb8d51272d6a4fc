"""Prompt format: other spellings of the prompt around the same question. The correct answer is the same.

A prompt without a label such as `Question:` opens with a line break, a space or a dash instead.
"""

import re
from collections.abc import Callable
from dataclasses import replace

from senselens.items import Item, without_cue
from senselens.tasks.pairs import Pair

from .context import EditContext

EDIT = "the prompt is formatted a little differently"
NEEDS = "a prompt"

LABEL = re.compile(r"(?m)^([^\W\d_][\w ]*)([:：])")  # such as "Question:"
Spelling = Callable[[str], str]
WITH_LABELS: dict[str, Spelling] = {
    "capital labels": lambda template: LABEL.sub(lambda label: label[0].upper(), template),
    "short labels": lambda template: LABEL.sub(lambda label: label[1][0] + label[2], template),
    "space before colons": lambda template: LABEL.sub(r"\1 \2", template),
    "empty lines": lambda template: "\n" + template.replace("\n", "\n\n"),
}
WITHOUT_LABELS: dict[str, Spelling] = {
    "line break first": lambda template: f"\n{template}",
    "space first": lambda template: f" {template}",
    "dash first": lambda template: f"- {template}",
}


def change(item: Item, editing: EditContext) -> list[Pair] | str:
    if not item.prompt:
        return "no prompt"
    template, cue = without_cue(item.template) if item.lettered else (item.template, "")
    templates = {
        name: spell(template)
        for name, spell in (WITH_LABELS if LABEL.search(template) else WITHOUT_LABELS).items()
    }
    names = {text: name for name, text in reversed(templates.items()) if text != template}
    return [
        Pair(item, replace(item, template=text + cue), "prompt-format", "same", name)
        for text, name in reversed(names.items())
    ]
