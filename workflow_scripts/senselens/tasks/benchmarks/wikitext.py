"""WikiText-2: good articles of Wikipedia, each of which is one document."""

import re
from pathlib import Path

from senselens.files.text import read_text
from senselens.items import Item
from senselens.tasks.benchmarks.benchmark import Benchmark, Hub
from senselens.tasks.documents import document_item, sizes_of
from senselens.tasks.sources import Row
from senselens.tasks.spec import Size

BEFORE_TITLE = re.compile(r"\n(?= = [^=].* = $)", re.MULTILINE)
# The published text has spaces around its punctuation. These take them out, in lm-eval's order.
DETOKENISING = [
    ("s '", "s'"),
    (r"/' \d/", "/'[0-9]/"),
    *((f" @{re.escape(mark)}@ ", mark) for mark in "-,."),
    *((f" {re.escape(mark)} ", f"{mark} ") for mark in ":;.!?,"),
    *((rf"\{a}\s*([^\{b}]*?)\s*\{b}", rf"{a}\1{b}") for a, b in ("()", "[]", "{}", '""', "''")),
    *((" ".join("=" * depth), "=" * depth) for depth in (4, 3, 2)),
    *((" ° ", "°"), (" \n", "\n"), ("\n ", "\n"), (" N ", " 1 "), (" 's", "'s")),
]


def pages(path: Path) -> list[Row]:
    return [{"page": page} for page in BEFORE_TITLE.split(read_text(path)) if page.strip()]


def to_item(number: int, row: Row) -> Item:
    """Return a page as a detokenised document. Its bytes and words are counted as it was published."""
    text = row["page"]
    for pattern, replacement in DETOKENISING:
        text = re.sub(pattern, replacement, text)
    return document_item(number, text, sizes=sizes_of(row["page"]))


WIKITEXT = Benchmark(
    Hub("EleutherAI/wikitext_document_level", "wikitext-2-raw-v1", "test"),
    "wikitext",
    {"eval": ["wiki.test.raw"]},
    to_item,
    Size(eval_items=62, train_items=0, tokens=4600),
    file_rows=pages,
    lm_eval="wikitext",
    kind="text",
    shots=(0,),
)
