"""Downloads from a small hub on loopback, through the real client and its real cache."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlparse

import pytest

COMMIT = "c0ffee" + "0" * 34
FILES = {
    "config.json": b'{"dtype": "bfloat16"}',
    "tokenizer.json": b"{}",
    "model.safetensors": b"1",
    "consolidated.safetensors": b"2",
}
FETCH = """
from senselens.models.catalogue import find_model
from senselens.models.fetch import fetch
from senselens.models.sizes import estimate_billions
from senselens.models.stored_precision import is_stored_in_bfloat16
spec = find_model("someone/Mixture-8x7B")
print(estimate_billions(spec), is_stored_in_bfloat16(spec), fetch(spec).revision)
"""


def blob_id(content):
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


class Hub(BaseHTTPRequestHandler):
    def reply(self):
        path = urlparse(self.path).path
        if "/resolve/" in path:
            content = FILES[path.rpartition("/")[2]]
        elif "/tree/" in path:
            tree = [
                {"type": "file", "path": x, "size": len(FILES[x]), "oid": blob_id(FILES[x])} for x in FILES
            ]
            content = json.dumps(tree).encode()
        else:
            sizes = {"parameters": {"BF16": 46_700_000_000}, "total": 46_700_000_000}
            siblings = [{"rfilename": name} for name in FILES]
            content = json.dumps(
                {"id": "a/b", "sha": COMMIT, "siblings": siblings, "safetensors": sizes}
            ).encode()
        self.send_response(200)
        for header in {
            "X-Repo-Commit": COMMIT,
            "ETag": blob_id(content),
            "Content-Length": len(content),
        }.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(content if self.command == "GET" else b"")

    do_GET = do_HEAD = reply

    def log_message(self, *_):
        return


def test_a_download_serves_offline_and_the_size_and_precision_are_the_hubs(tmp_path):
    def fetch(**settings):
        environment = {
            "HF_HOME": str(tmp_path),
            "HF_HUB_CACHE": str(tmp_path),
            "no_proxy": "127.0.0.1",
            **settings,
        }
        return subprocess.check_output(
            [sys.executable, "-c", FETCH], env=os.environ | environment, cwd=tmp_path, text=True
        ).split()

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, args=[0.01], daemon=True).start()
        address = f"http://127.0.0.1:{hub.server_port}"
        assert fetch(HF_ENDPOINT=address, HF_HUB_OFFLINE="0") == ["46.7", "True", COMMIT]
        hub.shutdown()
    assert fetch(HF_ENDPOINT=address, HF_HUB_OFFLINE="1")[1:] == ["True", COMMIT]
    assert not list(tmp_path.rglob("consolidated*"))


def test_loading_a_model_fetches_no_kernel_from_the_hub():
    pytest.importorskip("kernels")
    code = "import kernels, os, senselens; kernels.get_kernel = lambda *_, **__: os._exit(9); "
    subprocess.run([sys.executable, "-c", code + "senselens.load_model('tiny-neo')"], check=True)
