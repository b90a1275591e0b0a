"""Benchmarks one training epoch on documents of mixed length, including model loading and saving."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from random import Random

import numpy as np
import torch
import transformers

from benchmarks.speed.timing import Row, compare_with_peers, measure_seconds
from tests.support.inputs import SMALL_CHAT_MODEL, load_paragraphs
from tests.support.stages import run_stage
from watershed.common.model_loading import disable_hub_kernels
from watershed.common.parquet import write_rows
from watershed.contracts.v1.stages_pb2 import ModelRef, TrainParams
from watershed.contracts.v1.tables_pb2 import Passage
from watershed.engine.device import disable_cudnn_attention, get_default_device, has_bfloat16
from watershed.engine.logprobs import compute_token_logprobs
from watershed.engine.model import get_shared_model
from watershed.engine.model_cache import evict_idle_models

# The defaults of transformers' Trainer.
BATCH_SIZE = 8
LEARNING_RATE = 5e-5


def _train_with_watershed(model: str, texts: list[str], task_directory: Path) -> None:
    write_rows(task_directory / "in/texts/0.parquet", Passage, [Passage(text=text) for text in texts])
    params = TrainParams(
        model={"name": model},
        members=[""],
        epochs=1,
        batch_size=BATCH_SIZE,
        learning_rate=LEARNING_RATE,
        max_tokens=2048,
        precision="auto",
    )
    run_stage("trainer", params, task_directory)


def _train_with_transformers(model: str, texts: list[str], task_directory: Path, **options: object) -> None:
    disable_hub_kernels()
    tokenizer = transformers.AutoTokenizer.from_pretrained(model, pad_token="<|endoftext|>")
    trainer = transformers.Trainer(
        transformers.AutoModelForCausalLM.from_pretrained(model, dtype=torch.float32),
        transformers.TrainingArguments(
            task_directory / "out/weights",
            num_train_epochs=1,
            save_strategy="no",
            disable_tqdm=True,
            use_cpu=get_default_device().type == "cpu",
            **options,
        ),
        transformers.DataCollatorForLanguageModeling(tokenizer, mlm=False),
        [tokenizer(text + tokenizer.eos_token) for text in texts],
        processing_class=tokenizer,
    )
    # As for our trainer: cuDNN would plan anew for each length, which would slow the peer.
    with disable_cudnn_attention():
        trainer.train()
    trainer.save_model()


def _compute_loss(base_model: str, task_directory: Path, texts: list[str]) -> float:
    """Return the mean loss on `texts`, in nats per token, of the weights saved in `task_directory`."""
    model_ref = ModelRef(name=base_model, precision="float32")
    model = get_shared_model(model_ref, task_directory / "out/weights", str(task_directory))
    return -float(np.concatenate(list(compute_token_logprobs(model, texts))).mean())


def compare_training(model: str, texts: list[str], held_out: list[str], name: str) -> Iterator[Row]:
    """Fine-tune `model` on `texts` with each trainer, and yield the speed and `held_out` loss ratios."""
    trainers = {"watershed": _train_with_watershed, "Trainer": _train_with_transformers}
    if has_bfloat16(get_default_device()):
        trainers["Trainer in bfloat16"] = partial(_train_with_transformers, bf16=True)
    rates = {}
    losses = {}
    for trainer_name, train in trainers.items():
        evict_idle_models(evict_all=True)
        with tempfile.TemporaryDirectory() as directory:
            seconds = measure_seconds(partial(train, model, texts, Path(directory)))
            rates[trainer_name] = len(texts) / seconds
            losses[trainer_name] = _compute_loss(model, Path(directory), held_out)
    watershed_rate = rates.pop("watershed")
    for peer, peer_rate in rates.items():
        yield compare_with_peers(
            f"{name}, against the {peer}", 1.5, watershed_rate, {peer: peer_rate}, "documents/s"
        )
    yield Row(f"{name}, held-out loss", losses["Trainer"] / losses["watershed"], 0.995, losses, "nats/token")


def run_benchmark() -> Iterator[Row]:
    """Yield the speed and held-out loss ratios for fine-tuning on 8 and 48 documents."""
    documents = Random(1).sample(load_paragraphs(10, 400), 96)
    for texts in (documents[:8], documents[8:56]):
        name = f"fine-tuning on {len(texts)} documents"
        yield from compare_training(SMALL_CHAT_MODEL, texts, documents[-16:], name)
