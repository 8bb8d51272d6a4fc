"""A small server on loopback over a tiny model, which replies in the shape that vLLM does."""

import json
import random
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from senselens.models.fetch import fetch
from senselens.models.spec import ModelSpec
from tiny_models import kept_model

KEY = "made-up-key-0123456789"


class Server(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, family):
        super().__init__(("127.0.0.1", 0), Handler)
        self.resolved = kept_model(family)
        self.network = AutoModelForCausalLM.from_pretrained(self.resolved.folder)
        self.tokenizer = AutoTokenizer.from_pretrained(self.resolved.folder)
        self.spec = ModelSpec("far", "server", "tiny", url=f"http://127.0.0.1:{self.server_port}/v1")
        self.lock, self.requests, self.waiting, self.most_waiting = threading.Lock(), [], set(), 0
        self.faults = []  # what befalls the next requests: a status, "drop" or "hang"
        self.window = None  # a longer request is refused
        self.alter = lambda reply: reply
        self.names, self.headers = ["tiny"], []  # without names it has no list of models
        self.noise, self.lots = 0.0, random.Random(0)  # of each log-probability, as a GPU has

    def fetched(self):
        """The served model as a job gets it. The requests that this takes are forgotten."""
        resolved = fetch(self.spec)
        self.requests.clear()
        return resolved

    def is_too_long(self, body):
        return (
            self.window and len(self.tokenizer(body["prompt"]).input_ids) + body["max_tokens"] > self.window
        )

    @torch.no_grad()
    def complete(self, prompt):
        tokens = self.tokenizer(prompt).input_ids if isinstance(prompt, str) else list(prompt)
        predicted = self.network(torch.tensor([tokens])).logits[0].log_softmax(-1)
        usage = {"prompt_tokens": len(tokens), "completion_tokens": 1}
        tokens.append(int(predicted[-1].argmax()))
        terms = predicted[range(len(predicted)), tokens[1:]].tolist()
        logprobs = {
            "tokens": [self.tokenizer.decode(token) for token in tokens],
            "token_logprobs": [None, *(x + self.lots.gauss(0, self.noise) for x in terms)],
            "top_logprobs": [None, *({self.tokenizer.decode(x.argmax()): x.max().item()} for x in predicted)],
        }
        choice = {"index": 0, "text": prompt, "logprobs": logprobs, "finish_reason": "length"}
        return {"object": "text_completion", "choices": [choice], "usage": usage}

    def write(self, body):
        """It ignores the stop strings, as a server does with those after the fourth."""
        prompt = self.tokenizer(body["prompt"], return_tensors="pt").input_ids
        tokens = self.network.generate(prompt, max_new_tokens=body["max_tokens"])[0, prompt.shape[1] :]
        reason = "stop" if tokens[-1] == self.tokenizer.eos_token_id else "length"
        return {"choices": [{"text": self.tokenizer.decode(tokens, True), "finish_reason": reason}]}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.headers.append(dict(self.headers))
        names = self.server.names
        self.reply(200 if names else 404, {"data": [{"id": name} for name in names]})

    def do_POST(self):
        self.server.headers.append(dict(self.headers))
        server, body = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        server.waiting.add(self)
        with server.lock:
            server.most_waiting = max(server.most_waiting, len(server.waiting))
            server.requests.append((self.path, self.headers["Authorization"], body))
            status = server.faults.pop(0) if server.faults else 200
            reply = {"error": {"message": f"Refused {self.headers['Authorization']}"}}
            if status == 200 and server.is_too_long(body):
                status, reply = 400, {"error": {"message": "This model's maximum context length is less."}}
            if status == 200:
                reply = server.alter(
                    server.complete(body["prompt"]) if "echo" in body else server.write(body)
                )
            server.waiting.remove(self)
        if status == "hang":
            self.rfile.read(1)  # until the client gives up
        if status in ("drop", "hang"):
            return
        self.reply(status, reply)

    def reply(self, status, reply):
        content = reply.encode() if isinstance(reply, str) else json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        return
