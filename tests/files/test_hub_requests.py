"""Rate limits and revisions, against a small hub on loopback and through the real libraries."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlparse

import datasets
import huggingface_hub
import pytest

import senselens
from senselens.errors import UserError
from senselens.models.hub import download
from senselens.models.spec import ModelSpec
from senselens.stages import STAGES
from senselens.study.build import build_study
from senselens.tasks.splits import load_part
from senselens.workflow.read_config import read_config

OLD, NEW = "a" * 40, "b" * 40
FILES = {
    commit: {"README.md": "Questions", "config.txt": age, "test.csv": f"question,A,B,answer\n{age}?,x,y,A\n"}
    for commit, age in ((OLD, "Old"), (NEW, "New"))
}


def blob_id(text):
    return hashlib.sha1(f"blob {len(text)}\0{text}".encode()).hexdigest()


class Hub(BaseHTTPRequestHandler):
    def content(self, path, commit):
        files = FILES[commit]
        if "/resolve/" in path:
            return files.get(path.rpartition("/")[2])
        if "/tree/" in path or "/paths-info/" in path:
            listed = [
                {"type": "file", "path": x, "size": len(text), "oid": blob_id(text)}
                for x, text in files.items()
            ]
            return json.dumps(listed) if path.endswith(commit) else None
        return json.dumps({"id": "a/b", "sha": commit, "siblings": [{"rfilename": name} for name in files]})

    def reply(self):
        self.rfile.read(int(self.headers["Content-Length"] or 0))
        path = urlparse(self.path).path
        self.server.paths.append(path)
        commit = OLD if OLD in path or "/v1" in path else NEW if NEW in path else self.server.main
        content = self.content(path, commit)
        is_limited = self.server.limits and self.server.limits.pop(0)
        self.send_response(429 if is_limited else 404 if content is None else 200)
        headers = {
            "X-Repo-Commit": commit,
            "ETag": blob_id(content or ""),
            "Content-Length": len(content or ""),
        }
        if is_limited:  # older versions of huggingface_hub read only the hub's own header, RateLimit
            headers |= {"Retry-After": 7, "RateLimit": '"api";r=0;t=7'}
        elif content is None:
            headers["X-Error-Code"] = "EntryNotFound"
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else (content or "").encode())

    do_GET = do_HEAD = do_POST = reply

    def log_message(self, *_):
        return


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        hub.main, hub.limits, hub.waits, hub.paths = NEW, [], [], []
        address = f"http://127.0.0.1:{hub.server_port}"
        threading.Thread(target=hub.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr("time.sleep", hub.waits.append)
        for owner, settings in {
            huggingface_hub.constants: {
                "ENDPOINT": address,
                "HUGGINGFACE_CO_URL_TEMPLATE": address + "/{repo_id}/resolve/{revision}/{filename}",
                "HF_HUB_CACHE": str(tmp_path),
                "HF_HUB_OFFLINE": False,
                "HF_HUB_DISABLE_TELEMETRY": True,
                "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
            },
            huggingface_hub.hf_api.api: {"endpoint": address},
            datasets.config: {
                "HF_ENDPOINT": address,
                "HF_DATASETS_CACHE": tmp_path,
                "HF_HUB_OFFLINE": False,
                "HF_UPDATE_DOWNLOAD_COUNTS": False,
                "USE_PARQUET_EXPORT": False,
            },
        }.items():
            for name, value in settings.items():
                monkeypatch.setattr(owner, name, value)
        huggingface_hub.close_session()  # a client reads no_proxy when it is made
        yield hub
        hub.shutdown()
        huggingface_hub.close_session()


def test_a_rate_limit_is_waited_out_and_never_gives_an_old_copy(hub):
    spec, hub.main = ModelSpec("m", "hub", "a/b"), OLD
    assert download(spec).name == OLD
    hub.main, hub.limits = NEW, [False] + [True] * 6
    with pytest.raises(UserError, match="was not downloaded"):
        download(spec)
    hub.limits, hub.waits[:] = [True, False, True], []
    assert (download(spec) / "config.txt").read_text() == "New"
    assert len(hub.waits) == 2 and min(hub.waits) >= 7


def test_a_data_set_is_read_at_its_revision_or_not_at_all(hub, monkeypatch):
    def read(revision):
        task = senselens.load_task("test", dataset="a/b", revision=revision)
        return task.items[0].fields["question"], task.source.split()[0]

    hub.limits = [True]
    assert read("v1") == ("Old?", f"a/b@{OLD}") and min(hub.waits) >= 7
    assert read(None) == ("New?", f"a/b@{NEW}")
    for owner in (huggingface_hub.constants, datasets.config):
        monkeypatch.setattr(owner, "HF_HUB_OFFLINE", True)
    assert read(None) == read(NEW) == ("New?", f"a/b@{NEW}")
    with pytest.raises(UserError, match=f"copy on this machine is of the commit {NEW}"):
        read(OLD)


@pytest.mark.parametrize("task", ["boolq", "mmlu", "olmes-piqa"])
def test_a_benchmark_asks_for_its_revision(hub, task):
    config = read_config([], {"models": "tiny-neo", "tasks": [{"name": task, "revision": "v1"}]})
    with pytest.raises(UserError):  # this hub has none of its files
        load_part(build_study(config, STAGES).task(task), "eval")
    assert hub.paths[0].endswith("/revision/v1") and not [path for path in hub.paths if NEW in path]
    with pytest.raises(UserError, match="has no `revision`"):
        senselens.load_task("starter-choice", revision="v1")
