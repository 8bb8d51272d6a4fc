"""A server that others wrote gives the local scores, or is refused: `make test-server`.

SERVER_PYTHON names a Python that has llama-cpp-python with its server.
"""

import os
import socket
import subprocess
import time

import pytest
import transformers

import senselens
from tiny_models import kept_model, make_tokenizer, save_gguf


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A GGUF file, and the address of a server that runs it."""
    network = transformers.AutoModelForCausalLM.from_pretrained(kept_model("llama").folder)
    path = save_gguf(tmp_path / "tiny.gguf", network, make_tokenizer("gpt2"))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [os.environ["SERVER_PYTHON"], "-m", "llama_cpp.server", "--model", path, "--n_ctx", "512"]
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with subprocess.Popen([*command, "--host", "127.0.0.1", "--port", str(port)]) as server:
        try:
            while True:
                assert server.poll() is None, "the server did not start"
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.2)
            yield path, f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def test_llama_cpp_pythons_replies_give_the_right_scores_or_are_refused(served):
    path, url = served
    task = senselens.load_task("starter-choice", limit=4)
    expected = senselens.score(senselens.load_model(path), task)["score"]
    try:
        found = senselens.score(senselens.load_model("tiny", url=url), task)["score"]
    except senselens.UserError as error:
        assert "exactly the prompt's tokens" in str(error)
        print(f"Refused: {error}")
    else:
        assert list(found) == pytest.approx(list(expected), abs=0.05)  # llama.cpp keeps its keys in 16 bits
