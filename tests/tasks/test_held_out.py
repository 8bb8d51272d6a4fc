"""`sample` and `limit` on held-out text, against making every item first and then choosing."""

import re
import tracemalloc
from dataclasses import replace

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from senselens.errors import UserError
from senselens.files import write_jsonl
from senselens.items import sample_items, write_items
from senselens.tasks import documents, held_out
from senselens.tasks.documents import in_blocks, sizes_of
from senselens.tasks.held_out import TextTask
from senselens.tasks.splits import load_part, read_source


def spec_of(path, **keys):
    return TextTask(name="t", text=str(path), **keys).spec()


def rows_with_gaps(count):
    cells = [None if row % 7 == 0 else " " if row % 5 == 0 else f"Document {row}." for row in range(count)]
    return [{"text": cell, "category": "odd" if row % 3 else None} for row, cell in enumerate(cells)]


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpus")
    write_jsonl(folder / "a.jsonl", rows_with_gaps(60))
    (folder / "b.txt").write_text("")
    (folder / "c.txt").write_text("A long book. " * 200)
    write_jsonl(folder / "d.jsonl", [{"text": ""}])
    pd.DataFrame(rows_with_gaps(30)).to_parquet(folder / "e.parquet")
    (folder / "README.md").write_text("Notes")
    return folder


def assert_as_the_plain_way(spec, folder, sample, limit, seed):
    whole, chosen = read_source(spec, "eval"), load_part(spec, "eval", limit, sample, seed)
    kept = sample_items(whole.items, sample, seed)[:limit]
    write_items(folder / "plain", in_blocks(kept, None))
    write_items(folder / "chosen", chosen.items)
    assert (folder / "chosen").read_bytes() == (folder / "plain").read_bytes()
    note = f"only {len(kept)} of the {len(whole.items)} documents were scored"
    departures = (note,) if len(kept) < len(whole.items) else ()
    assert replace(chosen, items=[], unchosen=0, scored_share=None) == replace(
        whole, items=[], departures=departures
    )


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("limit", [None, 3, 45, 1000])
@pytest.mark.parametrize("sample", [None, 1, 20, 60, 1000])
def test_the_items_counts_and_warnings_are_those_of_the_plain_way(corpus, tmp_path, sample, limit, seed):
    assert_as_the_plain_way(spec_of(corpus), tmp_path, sample, limit, seed)


def test_a_data_set_is_sampled_in_the_same_way(tmp_path):
    write_jsonl(tmp_path / "data" / "test.jsonl", rows_with_gaps(40))
    assert_as_the_plain_way(spec_of("test", dataset=str(tmp_path / "data")), tmp_path, 5, None, 1)


@pytest.mark.parametrize("choice", [{"sample": 1}, {"limit": 1}])
@pytest.mark.parametrize(
    ("last_line", "message"),
    [
        ('{"text": 5}', "line 51: it is not text"),
        ('{"text": "a\\ud800"}', "line 51: it is not text"),
        ('{"text": "a\\u0000"}', "line 51: it has a NUL"),
        ('{"text": "' + "é" * 51 + '"}', "line 51: it is larger than"),
        ('{"text": [1, 2]}', "line 51: it holds token ids"),
        ('{"body": "a"}', "line 51 has no column"),
        ('{"te', "line 51 is not one JSON object"),
    ],
)
def test_a_bad_row_is_refused_though_it_is_not_chosen(tmp_path, monkeypatch, choice, last_line, message):
    monkeypatch.setattr(documents, "MAX_BYTES", 100)
    (tmp_path / "a.jsonl").write_text('{"text": "a"}\n' * 50 + last_line, encoding="utf-8")
    with pytest.raises(UserError, match=message):
        load_part(spec_of(tmp_path), "eval", **choice)


def test_a_file_that_shrinks_between_the_two_readings_is_refused(tmp_path, monkeypatch):
    write_jsonl(tmp_path / "a.jsonl", rows_with_gaps(60))
    read_again = held_out.Documents.read_again

    def after_a_change(self, numbers):
        write_jsonl(tmp_path / "a.jsonl", rows_with_gaps(3))
        read_again(self, numbers)

    monkeypatch.setattr(held_out.Documents, "read_again", after_a_change)
    with pytest.raises(UserError, match="changed while it was read"):
        load_part(spec_of(tmp_path), "eval", sample=20)


@pytest.mark.parametrize("choice", [{"sample": 20}, {"limit": 20}])
def test_documents_that_are_not_chosen_take_almost_no_memory(corpus, tmp_path, choice):
    write_jsonl(tmp_path / "a.jsonl", rows_with_gaps(15_000))
    load_part(spec_of(corpus), "eval", **choice)  # which imports the readers
    tracemalloc.start()
    items = load_part(spec_of(tmp_path), "eval", **choice).items
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(items) == 20 and peak < 2_000_000  # an item for each document would take 8 MB


@given(st.text("a猫 \n\x1c\x85\xa0\u200b\u3000"))
def test_words_are_counted_as_in_lm_eval(text):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(documents, "COUNTED_AT_ONCE", 3)
        assert sizes_of(text) == (len(text.encode()), len(re.split(r"\s+", text)))
