"""A fake TGI server that runs a real model, because TGI itself needs a GPU image.

Requests and responses are validated against TGI's schema. It reproduces TGI's silent failures: an unknown
adapter falls back to the base model, and prompt log-probabilities need a flag. `/v1` responds as vLLM does.
"""

import argparse
import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import jsonschema
import torch
import transformers
from peft import PeftModel

SCHEMA = json.loads(Path(__file__).with_name("tgi-schema.json").read_text())
SCHEMA["$defs"]["GenerateParameters"]["additionalProperties"] = False


def validate_json(definition_name, value):
    """Validate `value` against the definition `definition_name` in TGI's schema."""
    jsonschema.Draft202012Validator(SCHEMA | {"$ref": f"#/$defs/{definition_name}"}).validate(value)


class FakeTGIServer(ThreadingHTTPServer):
    """Serves `model` on the loopback `port`.

    `adapters` is empty or "name=path". `prefill` enables the log-probabilities of a prompt.
    """

    request_queue_size = 64

    def __init__(self, model, adapters="", prefill=True, port=0):
        super().__init__(("127.0.0.1", port), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.name = str(model)
        self.is_prefill_enabled = prefill
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(model)
        self.base_model = transformers.AutoModelForCausalLM.from_pretrained(model)
        self.adapter_models = {}
        if adapters:
            adapter_id, adapter_path = adapters.split("=")
            base_copy = type(self.base_model).from_pretrained(model)
            self.adapter_models[adapter_id] = PeftModel.from_pretrained(base_copy, adapter_path)
        # The HTTP statuses with which the next queries fail.
        self.failure_statuses = []
        self.authorization_headers = set()
        self.lock = threading.Lock()

    @torch.no_grad()
    def generate(self, text, options):
        """Return TGI's `GenerateResponse` for the prompt `text` and the `GenerateParameters` `options`."""
        if options.get("top_p") == 1:
            raise jsonschema.ValidationError("`top_p` must be > 0.0 and < 1.0")
        model = self.adapter_models.get(options.get("adapter_id"), self.base_model)
        prompt_ids = self.tokenizer(text, return_tensors="pt")["input_ids"]
        prompt_length = prompt_ids.shape[1]
        torch.manual_seed(options.get("seed", 0))
        token_ids = model.generate(prompt_ids, **_build_generation_settings(options))[0]

        logprobs = model(token_ids[None]).logits[0].log_softmax(-1)
        next_token_logprobs = logprobs[range(len(token_ids) - 1), token_ids[1:]].tolist()
        tokens = self._format_tokens(token_ids.tolist(), [None, *next_token_logprobs])
        details = {
            "finish_reason": "length",
            "generated_tokens": len(token_ids) - prompt_length,
            "tokens": tokens[prompt_length:],
            "prefill": [],
        }
        if self.is_prefill_enabled and options.get("decoder_input_details"):
            details["prefill"] = tokens[:prompt_length]
        if options.get("top_n_tokens"):
            top_by_position = [row.topk(options["top_n_tokens"]) for row in logprobs[prompt_length - 1 : -1]]
            details["top_tokens"] = [
                self._format_tokens(top.indices.tolist(), top.values.tolist()) for top in top_by_position
            ]
        generated_text = self.tokenizer.decode(token_ids[prompt_length:], skip_special_tokens=True)
        return {"generated_text": generated_text, "details": details}

    def _format_tokens(self, token_ids, logprobs):
        return [
            {"id": token_id, "text": self.tokenizer.decode(token_id), "logprob": logprob, "special": False}
            for token_id, logprob in zip(token_ids, logprobs, strict=True)
        ]


def _build_generation_settings(options):
    """Translate TGI's `options` to the arguments of `generate` in transformers."""
    settings = {"max_new_tokens": options["max_new_tokens"], "do_sample": options.get("do_sample", False)}
    if settings["do_sample"]:
        settings["top_k"] = 0
        settings |= {name: options[name] for name in ("temperature", "top_k", "top_p") if name in options}
    return settings


class Handler(BaseHTTPRequestHandler):
    """Routes the requests of a `FakeTGIServer`."""

    def do_GET(self):
        if self.path == "/v1/models":
            self._send_json(200, {"data": [{"id": self.server.name}]})
            return
        info = dict.fromkeys(SCHEMA["$defs"]["Info"]["required"], 128)
        info |= {"model_id": self.server.name, "router": "", "version": "3.3"}
        validate_json("Info", info)
        self._send_json(200, info)

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with self.server.lock:
            self.server.authorization_headers.add(self.headers["Authorization"])
            if self.server.failure_statuses:
                self._send_tgi_error(self.server.failure_statuses.pop(0), "Injected", "overloaded")
            elif self.path == "/v1/completions":
                self._handle_openai_completion(body)
            else:
                self._handle_generate(body)

    def log_message(self, *_):
        pass

    def _handle_openai_completion(self, body):
        output = self.server.generate(body["prompt"], {"max_new_tokens": 1, "decoder_input_details": True})
        logprobs = [token["logprob"] for token in output["details"]["prefill"]]
        choice = {"text": body["prompt"], "logprobs": {"token_logprobs": logprobs}}
        self._send_json(200, {"model": self.server.name, "choices": [choice]})

    def _handle_generate(self, body):
        try:
            validate_json("CompatGenerateRequest", body)
            output = self.server.generate(body["inputs"], body["parameters"])
        except jsonschema.ValidationError as error:
            self._send_tgi_error(422, error.message, "validation")
            return
        validate_json("GenerateResponse", output)
        self._send_json(200, [output])

    def _send_tgi_error(self, status, message, error_type):
        body = {"error": message, "error_type": error_type}
        validate_json("ErrorResponse", body)
        self._send_json(status, body)

    def _send_json(self, status, body):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


def main():
    """Run a server with the arguments and the environment variables of TGI's launcher."""
    parser = argparse.ArgumentParser()
    parser.add_argument("--hostname")
    parser.add_argument("--port", type=int)
    parser.add_argument("--enable-prefill-logprobs", action="store_true")
    args = parser.parse_args()
    adapters = os.environ.get("LORA_ADAPTERS")
    server = FakeTGIServer(os.environ["MODEL_ID"], adapters, args.enable_prefill_logprobs, args.port)
    server.serve_forever()


if __name__ == "__main__":
    main()
