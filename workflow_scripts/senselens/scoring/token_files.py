"""Caches tokens on disk, so that models with one tokenizer tokenise a task only once.

Each group of texts has a file, which is named by a hash of those texts. As with scores, a file is written
once, by one rename, and one that is damaged or gone is made again.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from hashlib import blake2b
from importlib.metadata import version
from itertools import pairwise
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from senselens.files import atomic, digest
from senselens.scoring.cache import cache_folder
from senselens.scoring.scoring_protocol import SCORING_PROTOCOL
from senselens.scoring.token_memory import TokeniseAll


@dataclass(frozen=True)
class TokenFiles:
    """One tokenizer's cached tokens."""

    folder: Path  # of one tokenizer

    def recall_all(self, texts: Sequence[str], tokenise_all: TokeniseAll) -> list[list[int]]:
        """Return `tokenise_all(texts)`, which is called only if no job has done so before."""
        path = self.folder / f"{hash_of(texts)}.parquet"
        with suppress(OSError, ValueError, pa.ArrowException):
            return read_tokens(path)
        tokens = tokenise_all(texts)
        table = pa.table({"tokens": pa.array(tokens, pa.large_list(pa.int32()))})
        with suppress(OSError), atomic(path) as partial:  # The cache may be read-only, or deleted.
            pq.write_table(table, partial, compression="zstd", use_dictionary=False, write_page_checksum=True)
        return tokens


def hash_of(texts: Sequence[str]) -> str:
    whole = "".join(f"{len(text)} {text}" for text in texts)
    return blake2b(whole.encode(errors="surrogatepass"), digest_size=16).hexdigest()


def read_tokens(path: Path) -> list[list[int]]:
    with pq.ParquetFile(path, page_checksum_verification=True) as file:
        lists = file.read(use_threads=False)["tokens"].combine_chunks()
    tokens = lists.values.to_numpy().tolist()  # many times faster than pyarrow's own `to_pylist`
    return [tokens[start:end] for start, end in pairwise(lists.offsets.to_numpy().tolist())]


def open_token_files(tokenizer: Any, line_break: str) -> TokenFiles | None:
    """Return a tokenizer's files. It has none if there is no cache, or if it cannot state all its rules.

    Only a tokenizer of the library `tokenizers` states them. `line_break` is what stands for "\\n".
    """
    if not (cache := cache_folder()):
        return None
    try:
        rules = tokenizer.backend_tokenizer.to_str()
    except Exception:  # A part in Python, as RoFormer has, gives an error of no special class.
        return None
    settings = [tokenizer.split_special_tokens, tokenizer.special_tokens_map, line_break]
    code = [type(tokenizer).__name__, version("transformers"), version("tokenizers"), SCORING_PROTOCOL]
    return TokenFiles(cache / f"tokens-{digest([rules, repr(settings), repr(code)])}")
