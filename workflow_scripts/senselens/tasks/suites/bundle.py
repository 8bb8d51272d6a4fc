"""CORE's data. They lie in `data_dir/eval_bundle`, or else are downloaded once."""

import shutil
import urllib.request
import zipfile
from http.client import HTTPException
from pathlib import Path

from senselens.errors import UserError, cause_of
from senselens.files import HUB_TIMEOUT_SECONDS, atomic

URL = "https://karpathy-public.s3.us-west-2.amazonaws.com/eval_bundle.zip"
FOLDER = "eval_bundle/eval_data"
MEND = f"Unpack {URL} in a folder, and set data_dir (or --data-dir) to that folder."


def local_folder(data_dir: str | None) -> Path | None:
    """Return the folder of CORE's files in `data_dir`, or None if they must be downloaded."""
    return Path(data_dir, FOLDER) if data_dir and Path(data_dir, "eval_bundle").is_dir() else None


def download(archive: Path) -> None:
    with atomic(archive) as partial:
        with urllib.request.urlopen(URL, timeout=HUB_TIMEOUT_SECONDS) as reply, partial.open("wb") as saved:
            shutil.copyfileobj(reply, saved)
        with zipfile.ZipFile(partial) as opened:
            if damaged := opened.testzip():
                raise zipfile.BadZipFile(f"{damaged} is damaged")


def downloaded_file(name: str) -> Path:
    """Return one of the bundle's files from Hugging Face's cache, and download the bundle if need be.

    Jobs that run together share one download.
    """
    from filelock import FileLock
    from huggingface_hub import cached_assets_path, is_offline_mode

    cache = cached_assets_path("senselens", subfolder="core")
    archive, path = cache / "eval_bundle.zip", cache / FOLDER / name
    try:
        with FileLock(cache / "download.lock"):
            if not path.exists():
                if not archive.exists():
                    if is_offline_mode():
                        raise OSError("HF_HUB_OFFLINE is set")
                    download(archive)
                with zipfile.ZipFile(archive) as opened, atomic(path) as partial:
                    partial.write_bytes(opened.read(f"{FOLDER}/{name}"))
    except (OSError, HTTPException, zipfile.BadZipFile, KeyError) as error:
        raise UserError(f"Could not download CORE's data: {cause_of(error)}. {MEND}") from None
    return path
