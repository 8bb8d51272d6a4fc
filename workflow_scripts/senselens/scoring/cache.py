"""Scores kept by content, so that no request is computed twice.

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
    return hashlib.blake2b(repr(parts).encode(), digest_size=16).digest()


def read_columns(path: Path, names: list[str]) -> pa.Table:
    """A file that is damaged or gone has no entries."""
    with (
        suppress(OSError, ValueError, pa.ArrowException),
        pq.ParquetFile(path, page_checksum_verification=True) as file,
    ):
        return file.read(names, use_threads=False).cast(pa.schema(map(SCHEMA.field, names)))
    return SCHEMA.empty_table().select(names)


class ScoreCache:
    """It holds only the keys in memory, and reads the files that have one which is asked for."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.keys: dict[Path, pa.ChunkedArray] = {}

    def look_up(self, keys: Iterable[bytes]) -> dict[bytes, Reply]:
        with suppress(OSError):  # other jobs may have added files since the last call
            for path in sorted(set(self.folder.glob("[!.]*.parquet")) - self.keys.keys()):
                self.keys[path] = read_columns(path, ["key"])["key"]
        wanted, paths = pa.array(keys, pa.binary()), list(self.keys)
        known = pa.chunked_array([chunk for own in self.keys.values() for chunk in own.chunks], pa.binary())
        places = np.flatnonzero(pc.is_in(known, wanted).to_numpy())
        ends, found = np.cumsum([len(own) for own in self.keys.values()]), dict[bytes, Reply]()
        for number in np.unique(np.searchsorted(ends, places, "right")):
            table = read_columns(paths[number], SCHEMA.names)
            stored, *values = table.filter(pc.is_in(table["key"], wanted)).to_pydict().values()
            found.update(zip(stored, map(Reply, *values), strict=True))
        return found

    def add(self, entries: Mapping[bytes, Reply]) -> None:
        if not entries:
            return
        path = self.folder / f"{uuid.uuid4().hex}.parquet"
        table = pa.table([list(entries), *map(list, zip(*entries.values(), strict=True))], SCHEMA)
        with suppress(FileNotFoundError), atomic(path) as partial:  # the cache may be deleted at any time
            pq.write_table(table, partial, compression="none", write_page_checksum=True)


def folder_for(fingerprint: Fingerprint, parent: Path) -> Path:
    """Each set of weights that a server has had under one name gets a folder of its own."""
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
    """`identity` is all that decides a request's score, besides the request.

    For a server, its last part is a fingerprint, which has to be near an earlier one and not equal to it.
    """
    if not (folder := cache_folder()):
        return None
    *exact, last = identity
    if isinstance(last, Fingerprint):
        return ScoreCache(folder_for(last, folder / digest(map(repr, exact))))
    return ScoreCache(folder / digest(map(repr, identity)))
