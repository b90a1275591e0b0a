"""Runs a real llama.cpp server for a Llama model with a byte-level BPE tokenizer, such as SmolLM2."""

import json
import socket
import subprocess
from contextlib import contextmanager

import gguf
import httpx2
from safetensors.torch import load_file

from deploy.local.stack import wait_until
from deploy.local.tools import BIN

# The files that `convert_to_gguf` reads. tokenizer_config.json, which has the chat template, is optional.
MODEL_FILE_NAMES = ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")


def convert_to_gguf(model_directory, gguf_path, matrix_type=gguf.GGMLQuantizationType.F32):
    """Convert the transformers model in `model_directory` to `gguf_path`, with matrices of `matrix_type`."""
    config = json.loads((model_directory / "config.json").read_bytes())
    tokenizer = json.loads((model_directory / "tokenizer.json").read_bytes())
    tokenizer_config_path = model_directory / "tokenizer_config.json"
    writer = gguf.GGUFWriter(gguf_path, "llama")
    _add_hyperparameters(writer, config)
    _add_tokenizer(writer, tokenizer, config["eos_token_id"])
    if tokenizer_config_path.exists():
        writer.add_chat_template(json.loads(tokenizer_config_path.read_bytes())["chat_template"])
    _add_tensors(writer, load_file(model_directory / "model.safetensors"), config, matrix_type)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_hyperparameters(writer, config):
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def _add_tokenizer(writer, tokenizer, eos_token_id):
    vocabulary = tokenizer["model"]["vocab"]
    tokens = sorted(vocabulary, key=vocabulary.get)
    control_tokens = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in control_tokens else gguf.TokenType.NORMAL for token in tokens]
    )
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_eos_token_id(eos_token_id)
    writer.add_add_bos_token(False)


def _add_tensors(writer, weights, config, matrix_type):
    head_counts = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    name_map = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, weight in weights.items():
        module_name = name.split(".")[-2]
        if module_name in head_counts:
            # RoPE pairs adjacent dimensions in llama.cpp, and the two halves of a head in transformers.
            halves = weight.view(head_counts[module_name], 2, -1, weight.shape[1])
            weight = halves.transpose(1, 2).reshape(weight.shape)
        tensor_type = matrix_type if weight.ndim == 2 else gguf.GGMLQuantizationType.F32
        data = gguf.quantize(weight.float().numpy(), tensor_type)
        writer.add_tensor(name_map.get_name(name, [".weight"]), data, raw_dtype=tensor_type)


@contextmanager
def run_llama_server(gguf_path, port):
    """Run llama-server with the model at `gguf_path` on the loopback `port`, without waiting for it."""
    command = [BIN / "llama-server", "--model", gguf_path, "--log-disable"]
    command += ["--host", "127.0.0.1", "--port", str(port)]
    # Several threads would busy-wait for each other while other tests occupy the cores.
    command += ["--threads", "1", "--ctx-size", "2048", "-ctk", "f32", "-ctv", "f32"]
    with subprocess.Popen(command) as process:
        try:
            yield
        finally:
            process.kill()


@contextmanager
def serve_gguf(gguf_path):
    """Serve the model at `gguf_path` on a free loopback port, and yield the server's URL once it is ready."""
    with socket.create_server(("127.0.0.1", 0)) as free_socket:
        port = free_socket.getsockname()[1]
    url = f"http://127.0.0.1:{port}"

    def is_ready():
        try:
            return httpx2.get(f"{url}/health").is_success
        except httpx2.TransportError:
            return False

    with run_llama_server(gguf_path, port):
        wait_until(is_ready, "llama.cpp")
        yield url
