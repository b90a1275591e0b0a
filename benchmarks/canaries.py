"""Trains a small chat model on news with canaries, tunes it on unrelated dialogues, and audits it.

"diluted" gives canaries at most 0.5% of the tokens. "forgetting" trains on 1, 3 and 10 times as much other
text afterwards. To make that affordable, its canaries are half of the first phase's tokens.
Every phase is cached and checkpointed, so a run can be resumed.
"""

import argparse
import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Any

import torch
from transformers import AutoTokenizer

import watershed
from benchmarks.power.cache import get_or_build, open_checkpoint
from benchmarks.results import save_results
from tests.support.canaries import make_canary_owner
from tests.support.inputs import SMALL_CHAT_MODEL
from tests.support.toy_owner import open_isolated_directory
from watershed.common import hub
from watershed.common.digests import digest_json
from watershed.common.process import tune_process
from watershed.contracts.v1.stages_pb2 import TrainParams
from watershed.corpus import read_documents
from watershed.engine.device import get_default_device, has_bfloat16
from watershed.engine.logprobs import split_into_windows
from watershed.engine.model import LanguageModel
from watershed.engine.model_cache import evict_idle_models
from watershed.errors import WatershedError
from watershed.execution.stage import StageContext
from watershed_services.trainer.distributed.process_group import ProcessGroup
from watershed_services.trainer.loop import run_training_loop
from watershed_services.trainer.objectives import build_fine_tuning_objective

Sequences = list[list[int]]

_MAX_QUERIES = 200
_WINDOW_TOKENS = 128
_BATCH_SIZE = 16
_TEXT_LEARNING_RATE = 3e-4
_CHAT_LEARNING_RATE = 1e-4


@dataclass(frozen=True)
class Experiment:
    """The canaries of one experiment, their share of its first phase's tokens, and its later phases."""

    entities: int
    documents: int
    canary_share: float
    # The total sizes of the later training, as multiples of the first phase.
    later_ratios: tuple[int, ...] = ()


EXPERIMENTS = {
    "diluted": Experiment(entities=4, documents=12, canary_share=0.005),
    "forgetting": Experiment(entities=8, documents=12, canary_share=0.5, later_ratios=(1, 3, 10)),
}


def count_tokens(sequences: Sequences) -> int:
    """Return the total length of `sequences`."""
    return sum(map(len, sequences))


class TrainingData:
    """Tokenizes canaries, the news in `news_path` and the dialogues in `dialogues_path` for `model`."""

    def __init__(self, model: str, news_path: Path, dialogues_path: Path) -> None:
        self._tokenizer = AutoTokenizer.from_pretrained(model)
        articles = sorted({document.text for document in read_documents(news_path, "text")})
        Random(0).shuffle(articles)
        self._news_windows = (window for article in articles for window in self.encode_text(article))
        conversations = [json.loads(line)["messages"] for line in dialogues_path.read_text().splitlines()]
        self.dialogues = [
            self._tokenizer.encode(self._tokenizer.apply_chat_template(messages, tokenize=False))
            for messages in conversations
        ]

    def encode_text(self, text: str) -> Iterator[list[int]]:
        """Yield the training windows of `text`."""
        token_ids = self._tokenizer.encode(text, verbose=False)
        yield from split_into_windows([*token_ids, self._tokenizer.eos_token_id], _WINDOW_TOKENS)

    def take_news(self, token_count: int) -> Sequences:
        """Return windows of news that no earlier call returned, with at least `token_count` tokens."""
        windows = []
        for window in self._news_windows:
            windows.append(window)
            token_count -= len(window)
            if token_count <= 0:
                return windows
        raise WatershedError(f"--news is {token_count:,} tokens too short. Pass a larger corpus.")


def train_model(model: str, sequences: Sequences, learning_rate: float) -> str:
    """Return the cached directory of `model` after one shuffled epoch on `sequences` at `learning_rate`.

    The trainer stage would encode a chat template's special tokens as text, so this calls its loop directly.
    """
    model_ref = hub.pin_model(model, Path())
    cache_name = f"canaries/{digest_json(model_ref.revision, sequences, learning_rate, _BATCH_SIZE)[:16]}"

    def run_training(output_directory: Path) -> None:
        evict_idle_models(evict_all=True)
        torch.manual_seed(0)
        language_model = LanguageModel.load(model_ref, torch.float32, None, merge=False)
        group = ProcessGroup(0, world_size=1, use_bfloat16=has_bfloat16(get_default_device()))
        group.distribute_network(language_model.network)
        params = TrainParams(epochs=1, learning_rate=learning_rate, batch_size=_BATCH_SIZE)
        objective = build_fine_tuning_objective(language_model, group, sequences, params)
        with open_checkpoint(cache_name) as checkpoint:
            context = StageContext(output_directory, output_directory, checkpoint=checkpoint)
            run_training_loop(language_model, objective, group, context)
        language_model.network.save_pretrained(output_directory)
        language_model.tokenizer.save_pretrained(output_directory)

    return str(get_or_build(cache_name, run_training))


def list_canary_texts(experiment: Experiment) -> list[str]:
    """Return the documents of `experiment`, whose key is seeded."""
    with open_isolated_directory() as directory:
        owner = make_canary_owner(directory)
        owner.write_canaries(entities=experiment.entities, documents=experiment.documents)
        return owner.read_texts()


def audit_model(model: str, experiment: Experiment, *, chat: bool) -> dict[str, Any]:
    """Return the first audit of `model` for the canaries of `experiment`, in a chat if `chat`."""
    with open_isolated_directory() as directory:
        owner = make_canary_owner(directory)
        owner.write_canaries(entities=experiment.entities, documents=experiment.documents)
        options = {
            "max_queries": _MAX_QUERIES,
            "skip_control": True,
            "out": directory / "audit",
            "quiet": True,
        }
        results = watershed.audit(owner.key, owner.ledger, model=model, chat=chat, **options).results
    (row,) = results["owners"]
    (test,) = row["tests"]
    counts = {name: test[name] for name in ("tried", "evidence", "correct", "z")}
    return {
        "verdict": row["verdict"],
        "corrected_p": row["p_value"],
        **counts,
        "controls": results["controls"],
    }


def plan_phases(experiment: Experiment, data: TrainingData) -> dict[int, Sequences]:
    """Return the sequences of each phase of `experiment` from `data`, by the later ratio that it reaches."""
    canaries = [window for text in list_canary_texts(experiment) for window in data.encode_text(text)]
    news_token_count = math.ceil(count_tokens(canaries) * (1 / experiment.canary_share - 1))
    phases = {0: canaries + data.take_news(news_token_count)}
    for ratio in experiment.later_ratios:
        phases[ratio] = data.take_news((ratio - max(phases)) * count_tokens(phases[0]))
    return phases


def run_experiment(
    model: str, experiment: Experiment, phases: dict[int, Sequences], dialogues: Sequences
) -> Iterator[dict[str, Any]]:
    """Yield the audits of `model` before training, and after each of `phases`, tuned on `dialogues`."""
    yield {"phase": "untrained", "chat": audit_model(model, experiment, chat=True)}
    for ratio, sequences in phases.items():
        model = train_model(model, sequences, _TEXT_LEARNING_RATE)
        chat_model = train_model(model, dialogues, _CHAT_LEARNING_RATE)
        yield {
            "phase": f"{ratio}x later training",
            "tokens": count_tokens(sequences),
            "completion before chat tuning": audit_model(model, experiment, chat=False),
            "chat": audit_model(chat_model, experiment, chat=True),
        }


def main(argv: Sequence[str] | None = None) -> None:
    """Run the experiment that `argv` names, and save its results after each phase."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiment", choices=EXPERIMENTS)
    parser.add_argument(
        "--dialogues", type=Path, required=True, help="JSONL with a list `messages` in each row"
    )
    parser.add_argument("--news", type=Path, default=Path("data/NewsArticles.csv"))
    parser.add_argument("--model", default=SMALL_CHAT_MODEL)
    parser.add_argument("--dry-run", action="store_true", help="only print the number of training tokens")
    args = parser.parse_args(argv)
    experiment = EXPERIMENTS[args.experiment]
    data = TrainingData(args.model, args.news, args.dialogues)
    phases = plan_phases(experiment, data)
    dialogue_token_count = count_tokens(data.dialogues)
    token_count = sum(count_tokens(sequences) + dialogue_token_count for sequences in phases.values())
    print(f"Training tokens: {token_count:,}", flush=True)
    if args.dry_run:
        return
    audits = []
    for row in run_experiment(args.model, experiment, phases, data.dialogues):
        print(json.dumps(row), flush=True)
        audits.append(row)
        results = {**vars(experiment), "dialogue_tokens": dialogue_token_count, "audits": audits}
        save_results(f"bench-canaries-{args.experiment}", results)


if __name__ == "__main__":
    tune_process()
    main()
