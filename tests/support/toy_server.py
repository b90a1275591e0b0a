"""Serves a toy model over the OpenAI API, and simulates the faults and API deviations of real servers."""

import json
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from tests.support.toy import WORDS
from watershed.common.digests import derive_seed
from watershed.common.queries import build_chat_messages
from watershed.watermark.controls import CONTROLS

Model = Callable[[str], str]

_HANG_SECONDS = 3
_WORD_BY_CONTROL_PROMPT = {control.prompt: control.word for control in CONTROLS}


def add_public_knowledge(model: Model) -> Model:
    """Return `model`, extended to continue every positive control correctly."""

    def complete_prompt(prompt: str) -> str:
        word = _WORD_BY_CONTROL_PROMPT.get(prompt.strip())
        return f" {word}" if word else model(prompt)

    return complete_prompt


def is_public_text(prompt: str) -> bool:
    """Return whether `prompt` is the probe's text or a positive control."""
    return "river" in prompt or prompt.startswith(tuple(_WORD_BY_CONTROL_PROMPT))


def read_instruction_prompt(content: str) -> str:
    """Return the prompt in `content`, which is the last message of a chat in the form "instruction"."""
    prefix, suffix = build_chat_messages("PROMPT", "instruction")[-1]["content"].split("PROMPT")
    return content.removeprefix(prefix).removesuffix(suffix)


def make_memorizing_model(texts: Sequence[str]) -> Model:
    """Return a model that has memorized `texts`.

    It continues the text that matches its prompt at the most word positions, and appends six random words.
    """
    memorized_texts = [text.split() for text in texts]
    text_indexes = defaultdict(list)
    for text_index, words in enumerate(memorized_texts):
        for position, word in enumerate(words):
            text_indexes[position, word].append(text_index)

    def complete_prompt(prompt: str) -> str:
        words = prompt.split()
        matches = [
            text_index
            for position, word in enumerate(words)
            for text_index in text_indexes.get((position, word), ())
        ]
        continuation = []
        if matches:
            best_index = max(matches, key=matches.count)
            continuation = memorized_texts[best_index][len(words) :]
        random_words = [WORDS[derive_seed(prompt, index) % len(WORDS)] for index in range(6)]
        return " " + " ".join(continuation + random_words)

    return complete_prompt


def make_non_member_models(originals: Sequence[str]) -> dict[str, Model]:
    """Return models that were not trained on a release, by description. One has memorized `originals`."""
    return {
        "knows the originals": make_memorizing_model(originals),
        "echoes the prompt": lambda prompt: prompt,
        "repeats one word": lambda _: f" {WORDS[7]}" * 40,
        "returns boilerplate": lambda _: " " + " ".join(WORDS[::31]),
        "returns nothing": lambda _: "",
    }


@dataclass
class Endpoint:
    """The settings of a toy server, which a test may change, and a record of its requests."""

    model: Model
    # "text", "top_logprobs", "logprobs" or "chat". "chat" rejects the same parameters as OpenAI.
    access: str = "text"
    names: Sequence[str] = ("toy",)
    latency: float = 0
    # Whether `model` is extended to pass the positive controls.
    has_public_knowledge: bool = True
    # Maps a request's body to the fault to inject: None, "drop", "hang", or a status with its headers.
    fault: Callable[[Any], Any] = lambda _: None
    url: str = ""
    # Each prompt that was answered, with its time, and each Authorization header.
    answered: list[tuple[str, float]] = field(default_factory=list)
    authorizations: set[str] = field(default_factory=set)

    @property
    def suspect(self) -> dict[str, str]:
        """The options of `watershed.audit` that select this endpoint."""
        return {"openai": self.url, "name": "toy"}

    def handle_request(self, path: str, body: Any) -> tuple[int, object]:
        """Return the HTTP status and the JSON response for a POST of `body` to `path`."""
        expected_path = "/v1/chat/completions" if self.access == "chat" else "/v1/completions"
        if path != expected_path:
            return 404, {"error": "no such route"}
        if self.access == "chat" and {"top_k", "max_tokens"} & body.keys():
            return 400, {"error": "unsupported parameter"}
        if self.access == "chat" and body["messages"][-1]["role"] != "user":
            return 400, {"error": "the last message must be the user's"}
        prompt = body.get("prompt") or read_instruction_prompt(body["messages"][-1]["content"])
        time.sleep(self.latency)
        self.answered.append((prompt, time.monotonic()))
        text = self._complete_prompt(prompt)
        if self.access == "chat":
            choice = {"message": {"content": text}}
        elif self.access == "logprobs" and body.get("echo"):
            choice = {"text": prompt, "logprobs": {"token_logprobs": self._score_prompt(prompt)}}
        else:
            choice = {"text": text}
            if self.access != "text" and body.get("logprobs") and text.split():
                choice["logprobs"] = {"top_logprobs": [{f" {text.split()[0]}": -0.5, " x": -2, " y": -3}]}
        return 200, {"model": self.names[0], "choices": [choice]}

    def _complete_prompt(self, prompt: str) -> str:
        model = add_public_knowledge(self.model) if self.has_public_knowledge else self.model
        return model(prompt)

    def _score_prompt(self, prompt: str) -> list[float | None]:
        """Return a log-probability for each word of `prompt`, which is high if the model predicts it."""
        words = prompt.split()
        logprobs: list[float | None] = [None]
        for index, next_word in enumerate(words[1:]):
            predicted_words = self._complete_prompt(" ".join(words[: index + 1])).split()
            is_predicted = predicted_words[:1] == [next_word]
            logprobs.append(-0.1 if is_predicted else -5 - index / 100)
        return logprobs


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    endpoint: Endpoint

    def do_GET(self) -> None:
        self._send_json(200, {"data": [{"id": name} for name in self.endpoint.names]})

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.endpoint.authorizations.add(self.headers["Authorization"])
        fault = self.endpoint.fault(body)
        if fault == "drop":
            self.close_connection = True
        elif fault == "hang":
            time.sleep(_HANG_SECONDS)
            self.close_connection = True
        elif fault:
            status, headers = fault
            self._send_json(status, {"error": f"for {self.headers['Authorization']}"}, headers)
        else:
            self._send_json(*self.endpoint.handle_request(self.path, body))

    def _send_json(self, status: int, body: object, headers: dict[str, str] | None = None) -> None:
        data = json.dumps(body).encode()
        all_headers = {"Content-Length": len(data)} | (headers or {})
        self.send_response(status)
        for name, value in all_headers.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, *_: object) -> None:
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 512


@contextmanager
def run_toy_server(model: Model, port: int = 0, **options: Any) -> Iterator[Endpoint]:
    """Serve `model` on the loopback `port`, or a free one. Yield its `Endpoint` with `options`."""
    endpoint = Endpoint(model, **options)
    handler_class = type("Handler", (_Handler,), {"endpoint": endpoint})
    with _Server(("127.0.0.1", port), handler_class) as server:
        endpoint.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield endpoint
        finally:
            server.shutdown()
