"""A document of held-out text as an item, and the blocks into which a long one is cut."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from senselens.files import digest
from senselens.files.shelf import shelve
from senselens.items import Document, Item

MAX_BYTES = 30_000_000
TOO_LONG = f"it is larger than {MAX_BYTES // 10**6} MB, which is the limit for one document"
SHOWN = 100  # characters, by which people know a document
COUNTED_AT_ONCE = 1 << 16  # characters, because a list of words takes ten times the text's memory
LARGEST_SHARE = 1 / 5  # of the text, above which one document would decide an interval
BLOCKS, SHORTEST_BLOCK = 40, 500  # for a whole domain; and in characters


def sizes_of(text: str) -> tuple[int, int]:
    """Return a text's bytes and words. As in lm-eval, white space at either end counts as a word."""
    words = 1
    for start in range(0, len(text), COUNTED_AT_ONCE):
        gaps = len(f"x{text[start : start + COUNTED_AT_ONCE]}x".split()) - 1
        is_cut_in_gap = start > 0 and text[start - 1 : start + 1].isspace()
        words += gaps - is_cut_in_gap
    return len(text.encode()), words


def checked_document(text: object) -> str:
    """Return the text, or raise a ValueError that says why it cannot be a document."""
    if not isinstance(text, str) or "\0" in text:
        raise ValueError("it is not text")
    try:
        size = len(text.encode())
    except UnicodeError:  # it has half of a character, which JSON can spell
        raise ValueError("it is not text") from None
    if not text or text.isspace():
        raise ValueError("the document is empty")
    if size > MAX_BYTES:
        raise ValueError(TOO_LONG)
    return text


def document_item(row: int, text: object, category: str = "", sizes: tuple[int, int] | None = None) -> Item:
    """Return the item of one document.

    `sizes` are the bytes and words that its loss is divided by, if those are not its own.
    """
    text = checked_document(text)
    document = Document(shelve(text), 0, len(text), *(sizes or sizes_of(text)))
    fields = {"opening": text.lstrip()[:SHOWN]}
    return Item(row, "{opening}", fields, (digest([text]),), 0, "text", category=category, document=document)


def blocks_of(item: Item, count: int) -> Iterator[Item]:
    """Yield a document in up to `count` blocks.

    They are cut by characters, so every tokenizer gets the same.
    """
    assert item.document
    whole, text = item.document, item.document.text.read()
    count = max(1, min(count, len(text) // SHORTEST_BLOCK))
    for start, end in pairwise(len(text) * at // count for at in range(count + 1)):
        share = len(text[start:end].encode()) / whole.text.size
        block = whole._replace(start=start, end=end, bytes=whole.bytes * share, words=whole.words * share)
        yield replace(item, fields={"opening": text[start : start + SHOWN]}, document=block)


def in_blocks(
    items: Sequence[Item], window: int | None, repeat_bos: bool = False, keeps_whole: bool = False
) -> list[Item]:
    """Return the documents, with each that is much of its domain cut into blocks.

    An interval needs several parts. If any document is cut, all items are numbered anew. In the interval of
    the whole task, a document's blocks still count as one, unless it is much of the whole text too.
    """
    domain_sizes: Counter[str] = Counter()
    documents = [(item, item.document) for item in items if item.document]
    for item, document in documents:
        domain_sizes[item.category] += document.text.size
    parts, total = list[Item](), domain_sizes.total()
    for item, document in documents:
        share = document.text.size / domain_sizes[item.category]
        group = "" if document.text.size > LARGEST_SHARE * total else f"document {item.row}"
        whole = replace(item, document=document._replace(window=window, repeat_bos=repeat_bos), group=group)
        is_cut = share > LARGEST_SHARE and not keeps_whole
        parts += blocks_of(whole, round(BLOCKS * share)) if is_cut else [whole]
    return parts if len(parts) == len(items) else [replace(part, row=row) for row, part in enumerate(parts)]
