"""Defines the experimental conditions, and trains their suspect models."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from benchmarks.power.cache import get_or_build, open_checkpoint, pin_model, run_stage_on_tables
from benchmarks.power.corpora import OWNER_COUNT, Corpus
from benchmarks.power.release import read_marked_table
from tests.support.inputs import SMALL_CHAT_MODEL
from watershed.benchmark.spec.marking import DEFAULT_INSTRUCTION
from watershed.common.parquet import read_rows
from watershed.contracts.v1.stages_pb2 import AttackParams, TrainParams
from watershed.contracts.v1.tables_pb2 import Passage
from watershed_services.attacker.normalize import Normalize
from watershed_services.attacker.paraphrase import Paraphrase

OTHER_FAMILY_MODEL = "distilbert/distilgpt2"
# Each attack, with the cache key of its output.
_ATTACKS = {
    "paraphrase": (Paraphrase(model=SMALL_CHAT_MODEL, instruction=DEFAULT_INSTRUCTION), "paraphrased"),
    "normalize": (Normalize(), "normalized"),
}


@dataclass(frozen=True)
class TrainingConfig:
    """A suspect's training configuration. `name` is the cache key of its weights and responses."""

    name: str
    epochs: int = 3
    passages_per_owner: int = 50
    model: str = SMALL_CHAT_MODEL
    method: str = "full"
    learning_rate: float = 3e-4
    # Each owner's fraction of the training tokens. Above 1 / OWNER_COUNT, the owners are split among models.
    owner_fraction: float = 1 / OWNER_COUNT
    # The attack on the release before training: "paraphrase" or "normalize".
    attack: str | None = None

    def group_owners(self, corpus: Corpus) -> list[list[str]]:
        """Partition the owners of `corpus` round-robin, and return the members of each suspect model."""
        model_count = max(round(self.owner_fraction * OWNER_COUNT), 1)
        return [[key.owner for key in corpus.keys[index::model_count]] for index in range(model_count)]

    def select_released_ids(self, corpus: Corpus) -> set[str]:
        """Return the IDs of each owner's first `passages_per_owner` passages in `corpus.train`."""
        return {row.id for row in corpus.select_first_passages(self.passages_per_owner)}

    def make_train_params(self, members: list[str]) -> TrainParams:
        """Return the trainer's parameters for the suspect of `members`."""
        return TrainParams(
            model=pin_model(self.model),
            members=members,
            method=self.method,
            epochs=self.epochs,
            learning_rate=self.learning_rate,
            batch_size=16,
            max_tokens=256,
            lora_rank=16,
            precision="auto",
        )


@dataclass(frozen=True)
class Condition:
    """A training configuration, and the settings with which its suspects are audited."""

    training: TrainingConfig
    reference_model: str = SMALL_CHAT_MODEL
    # "completion", or through the chat template "prefill" or "instruction".
    prompt_form: str = "completion"
    # The number of prompts per owner in the paper's protocol.
    held_out_prompt_count: int = 12

    @property
    def chat(self) -> bool:
        """Whether the suspect is queried through its chat template."""
        return self.prompt_form != "completion"


_ONE_EPOCH = TrainingConfig("once", epochs=1, passages_per_owner=100)
_THREE_EPOCHS = TrainingConfig("thrice")
CONDITIONS = {
    "three epochs": Condition(_THREE_EPOCHS, held_out_prompt_count=32),
    "one epoch": Condition(_ONE_EPOCH),
    "one epoch at 1%": Condition(replace(_ONE_EPOCH, name="diluted", owner_fraction=0.01)),
    "one epoch at 10%": Condition(replace(_ONE_EPOCH, name="tenth", owner_fraction=0.1)),
    "reference of another family": Condition(_ONE_EPOCH, reference_model=OTHER_FAMILY_MODEL),
    "chat": Condition(_THREE_EPOCHS, prompt_form="instruction"),
    "chat with prefill": Condition(_THREE_EPOCHS, prompt_form="prefill"),
    "trainee of another family": Condition(TrainingConfig("other-family", model=OTHER_FAMILY_MODEL)),
    "LoRA": Condition(TrainingConfig("lora", method="lora", learning_rate=1e-3)),
    "paraphrased": Condition(TrainingConfig("paraphrased", attack="paraphrase")),
}


def attack_passages(corpus: Corpus, attack_name: str, passages: list[Passage]) -> list[Passage]:
    """Return `passages` after the attack `attack_name`, cached once for `corpus`. Failures are omitted."""
    attack, cache_name = _ATTACKS[attack_name]
    models = {role: pin_model(name) for role, name in attack.models().items()}
    params = AttackParams(name=attack_name, params_json=attack.model_dump_json(), models=models)
    build = partial(run_stage_on_tables, "attacker", params, {"texts.parquet": passages})
    output_directory = get_or_build(f"{corpus.name}/{cache_name}", build)
    return [passage for passage in read_rows(output_directory, Passage) if passage.text]


def _select_background(corpus: Corpus, passages: list[Passage], owner_fraction: float) -> list[Passage]:
    """Return the background passages that dilute each owner of `passages` to `owner_fraction` of the text."""
    character_count = sum(len(passage.text) for passage in passages)
    remaining_characters = character_count * (1 / (owner_fraction * OWNER_COUNT) - 1)
    background = []
    for passage in corpus.background:
        remaining_characters -= len(passage.text)
        if remaining_characters < 0:
            break
        background.append(passage)
    return background


def train_suspect(corpus: Corpus, training: TrainingConfig, members: list[str]) -> Path:
    """Return the cached weights of the model that `training` produces from `members` of `corpus`."""
    cache_name = f"{corpus.name}/models/{training.name}-{members[0]}"

    def run_trainer(output_directory: Path) -> None:
        released_ids = training.select_released_ids(corpus)
        passages = [row for row in read_marked_table(corpus, "release", Passage) if row.id in released_ids]
        if training.attack:
            passages = attack_passages(corpus, training.attack, passages)
        tables = {
            "texts/0.parquet": passages,
            "background/0.parquet": _select_background(corpus, passages, training.owner_fraction),
        }
        params = training.make_train_params(members)
        with open_checkpoint(cache_name) as checkpoint:
            run_stage_on_tables("trainer", params, tables, output_directory, checkpoint=checkpoint)

    return get_or_build(cache_name, run_trainer) / "weights"
