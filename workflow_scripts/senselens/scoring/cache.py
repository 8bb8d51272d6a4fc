"""Caches scores by content, so that no request is computed twice.

Each model has a folder of Parquet files. A file is written once, by one rename, and is never changed. So jobs
need no locks, a shared file system does no harm, and a kill loses only the scores that were not yet written.
"""

import hashlib
import os
import uuid
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from senselens.engines.engine import Reply
from senselens.files import atomic, digest, read_json, user_path, write_json
from senselens.models.served import Fingerprint

FOLDER_VARIABLE = "SENSELENS_CACHE"
FINGERPRINT = "fingerprint.json"
SCHEMA = pa.schema(
    {
        "key": pa.binary(),
        "score": pa.float64(),
        "greedy": pa.bool_(),
        "written": pa.string(),
        "hit_limit": pa.bool_(),
        "truncated": pa.bool_(),
    }
)


def key_of(*parts: object) -> bytes:
    """Return a request's key in the cache. It hashes the parts' `repr`, so their field names count too."""
    return hashlib.blake2b(repr(parts).encode(), digest_size=16).digest()


def read_columns(path: Path, names: list[str]) -> pa.Table:
    """Return these columns of a file of the cache. A file that is damaged or gone has no entries."""
    with (
        suppress(OSError, ValueError, pa.ArrowException),
        pq.ParquetFile(path, page_checksum_verification=True) as file,
    ):
        return file.read(names, use_threads=False).cast(pa.schema(map(SCHEMA.field, names)))
    return SCHEMA.empty_table().select(names)


class ScoreCache:
    """One model's cached replies. Only the keys are in memory, and a file is read when it is needed."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.keys: dict[Path, pa.ChunkedArray] = {}

    def look_up(self, keys: Iterable[bytes]) -> dict[bytes, Reply]:
        """Return the replies that the cache has for these keys."""
        with suppress(OSError):  # other jobs may have added files since the last call
            for path in sorted(set(self.folder.glob("[!.]*.parquet")) - self.keys.keys()):
                self.keys[path] = read_columns(path, ["key"])["key"]
        wanted, paths = pa.array(keys, pa.binary()), list(self.keys)
        known = pa.chunked_array(
            [chunk for keys_of_file in self.keys.values() for chunk in keys_of_file.chunks], pa.binary()
        )
        places = np.flatnonzero(pc.is_in(known, wanted).to_numpy())
        ends, replies = np.cumsum([len(column) for column in self.keys.values()]), dict[bytes, Reply]()
        for number in np.unique(np.searchsorted(ends, places, "right")):
            table = read_columns(paths[number], SCHEMA.names)
            cached_keys, *values = table.filter(pc.is_in(table["key"], wanted)).to_pydict().values()
            replies.update(zip(cached_keys, map(Reply, *values), strict=True))
        return replies

    def add(self, entries: Mapping[bytes, Reply]) -> None:
        """Write the replies into a new file of the cache."""
        if not entries:
            return
        path = self.folder / f"{uuid.uuid4().hex}.parquet"
        table = pa.table([list(entries), *map(list, zip(*entries.values(), strict=True))], SCHEMA)
        with suppress(FileNotFoundError), atomic(path) as partial:  # the cache may be deleted at any time
            pq.write_table(table, partial, compression="none", write_page_checksum=True)


def folder_for(fingerprint: Fingerprint, parent: Path) -> Path:
    """Return the folder for a server's fingerprint. Each set of weights that it has served has its own."""
    for path in sorted(parent.glob(f"*/{FINGERPRINT}")):
        with suppress(OSError, ValueError, TypeError):
            if fingerprint.matches(Fingerprint(**read_json(path))):
                return path.parent
    folder = parent / uuid.uuid4().hex
    write_json(folder / FINGERPRINT, asdict(fingerprint))
    return folder


def cache_folder() -> Path | None:
    return user_path(named) if (named := os.environ.get(FOLDER_VARIABLE)) else None


def open_cache(*identity: object) -> ScoreCache | None:
    """Return a model's cache, or None if no folder is set for it.

    `identity` is all that decides a request's score, besides the request.

    For a server, its last part is a fingerprint, which has to be near an earlier one and not equal to it.
    """
    if not (folder := cache_folder()):
        return None
    *exact, last = identity
    if isinstance(last, Fingerprint):
        return ScoreCache(folder_for(last, folder / digest(map(repr, exact))))
    return ScoreCache(folder / digest(map(repr, identity)))
