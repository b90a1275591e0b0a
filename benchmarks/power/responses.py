"""Generates and caches a suspect's responses to every test's queries about its members."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import groupby, islice
from pathlib import Path
from unittest import mock

from google.protobuf.message import Message

from benchmarks.power.cache import get_or_build, pin_model, run_stage_on_tables
from benchmarks.power.conditions import Condition, train_suspect
from benchmarks.power.corpora import Corpus
from benchmarks.power.release import read_marked_table
from tests.support.inputs import SMALL_CHAT_MODEL
from watershed.common.defaults import DEFAULT_QUERIES
from watershed.common.parquet import Row, read_rows
from watershed.contracts.v1.stages_pb2 import GenerateParams
from watershed.contracts.v1.tables_pb2 import (
    LedgerEntry,
    Likelihood,
    Pair,
    PairLogprobs,
    Passage,
    Prompt,
    Response,
)
from watershed.engine.model import get_shared_model
from watershed.ledger.protocol import DEFAULT_PROMPTS, QueryConfig
from watershed_services.owner_partitioner.prompts import make_prompts, make_twin_prompts

PAPER_PROMPT_TOKENS = 50
PAPER_NEW_TOKENS = 200
# A chat model cannot share computation among a twin's prompts, so it gets fewer queries.
_CHAT_QUERIES_PER_OWNER = 200
_BASELINE_PASSAGES_PER_OWNER = 50
_PASSAGES_PER_PAPER_PROMPT = 3


def compute_reference_logprobs(corpus: Corpus, model: str = SMALL_CHAT_MODEL) -> list[PairLogprobs]:
    """Return the cached log-probabilities that the untrained `model` assigns to the pairs of `corpus`."""
    params = GenerateParams(model=pin_model(model), score_pairs={})
    tables = {"pairs.parquet": read_marked_table(corpus, "pairs", Pair)}
    build = partial(run_stage_on_tables, "generator", params, tables)
    output_directory = get_or_build(f"{corpus.name}/references/{Path(model).name}", build)
    return read_rows(output_directory, PairLogprobs)


@dataclass(frozen=True)
class Suspect:
    """The model trained on the release of `members` under `condition`. It is trained and queried lazily."""

    corpus: Corpus
    condition: Condition
    members: list[str]

    def train_weights(self) -> Path:
        """Return the directory of the suspect's cached weights."""
        return train_suspect(self.corpus, self.condition.training, self.members)

    def _select_member_rows(self, rows: Iterable[Row], max_per_owner: int | None = None) -> list[Row]:
        """Return the first `max_per_owner` rows of each member. `rows` must be grouped by owner."""
        member_rows = (row for row in rows if row.owner in self.members)
        selected_rows = []
        for _, owner_rows in groupby(member_rows, lambda row: row.owner):
            selected_rows += islice(owner_rows, max_per_owner)
        return selected_rows

    def _select_released_rows(self, rows: Iterable[Row], max_per_owner: int | None = None) -> list[Row]:
        """Return the first `max_per_owner` of each member's `rows` whose passages were released."""
        released_ids = self.condition.training.select_released_ids(self.corpus)
        return self._select_member_rows((row for row in rows if row.id in released_ids), max_per_owner)

    def _run_generator(
        self,
        cache_name: str,
        input_table: str,
        make_inputs: Callable[[], Sequence[Message]],
        output_type: type[Row],
        ignore_eos: bool = False,
        **generate_options: object,
    ) -> list[Row]:
        """Return the generator's output rows for this suspect, cached under `cache_name`.

        `make_inputs` returns the rows of `input_table`, and is called only on a cache miss.
        `generate_options` are fields of `GenerateParams`.
        """
        training = self.condition.training
        suspect_name = f"{training.name}-{self.members[0]}"

        def build_outputs(output_directory: Path) -> None:
            weights = self.train_weights()
            tables = {f"{input_table}.parquet": make_inputs()}
            params = GenerateParams(
                model=pin_model(training.model),
                weights_id=f"{self.corpus.name} {suspect_name}",
                chat=self.condition.chat,
                prompt_form=self.condition.prompt_form,
                **generate_options,
            )
            model = get_shared_model(params.model, weights, params.weights_id)
            with mock.patch.object(model, "stop_tokens", set() if ignore_eos else model.stop_tokens):
                run_stage_on_tables("generator", params, tables, output_directory, weights=weights)

        suffix = f"-{self.condition.prompt_form}" if self.condition.chat else ""
        path = get_or_build(f"{self.corpus.name}/answers/{suspect_name}{suffix}/{cache_name}", build_outputs)
        return read_rows(path, output_type)

    def _make_prefix_prompts(self, passages: Sequence[Passage], token_count: int) -> list[Prompt]:
        return make_prompts(passages, self.corpus.keys[0].tokenizer, token_count, held_out=False)

    @property
    def max_cloze_queries(self) -> int:
        """The maximum number of next-word queries per owner."""
        return _CHAT_QUERIES_PER_OWNER if self.condition.chat else DEFAULT_QUERIES

    @cached_property
    def ledger(self) -> list[LedgerEntry]:
        """The ledger entries of the members' released passages."""
        return self._select_released_rows(read_marked_table(self.corpus, "ledger", LedgerEntry))

    @cached_property
    def released_passages(self) -> list[Passage]:
        """The members' released passages."""
        return self._select_released_rows(read_marked_table(self.corpus, "release", Passage))

    @cached_property
    def pair_logprobs(self) -> list[PairLogprobs]:
        """The log-probabilities of both twins of each released pair."""

        def select_pairs() -> list[Pair]:
            return self._select_released_rows(read_marked_table(self.corpus, "pairs", Pair))

        return self._run_generator("logprobs", "pairs", select_pairs, PairLogprobs, score_pairs={})

    @cached_property
    def cloze_responses(self) -> list[Response]:
        """The responses to the twin test's next-word queries. Outside a chat, they have top tokens."""

        def build_prompts() -> list[Prompt]:
            ledger = self.ledger
            reference_logprobs = compute_reference_logprobs(self.corpus)
            key = self.corpus.keys[0]
            prompts = make_twin_prompts(
                ledger, reference_logprobs, key.tokenizer, self.max_cloze_queries, are_sites=key.uses_sites
            )
            return list(prompts)

        config = QueryConfig()
        return self._run_generator(
            "words",
            "prompts",
            build_prompts,
            Response,
            max_new_tokens=config.chat_new_tokens if self.condition.chat else config.twin_new_tokens,
            top_logprobs=not self.condition.chat,
            sampling={"top_p": 1},
        )

    @cached_property
    def original_continuations(self) -> list[Response]:
        """The continuations of prefixes of the original passages, with the key test's default settings."""
        config = QueryConfig()

        def build_prompts() -> list[Prompt]:
            passages = self._select_released_rows(self.corpus.train, DEFAULT_PROMPTS)
            return self._make_prefix_prompts(passages, config.key_prompt_tokens)

        return self._run_generator(
            "originals",
            "prompts",
            build_prompts,
            Response,
            max_new_tokens=config.key_new_tokens,
            sampling={"temperature": config.key_temperature, "top_k": 50, "top_p": 1},
        )

    @cached_property
    def release_continuations(self) -> list[Response]:
        """The continuations of 8-token and 16-token prefixes of the released passages.

        Decoding is greedy, which is the radioactivity test's best case on a model that has memorised them.
        """

        def build_prompts() -> list[Prompt]:
            passages = self._select_member_rows(self.released_passages, _BASELINE_PASSAGES_PER_OWNER)
            return self._make_prefix_prompts(passages, 8) + self._make_prefix_prompts(passages, 16)

        return self._run_generator(
            "release", "prompts", build_prompts, Response, max_new_tokens=40, sampling={"top_p": 1}
        )

    @cached_property
    def held_out_continuations(self) -> list[Response]:
        """The continuations of held-out text, as in the paper's protocol.

        EOS is ignored, because the prompts would otherwise be most of the billed tokens.
        """

        def build_prompts() -> list[Prompt]:
            available_count = len(self.corpus.train) // (len(self.corpus.keys) * _PASSAGES_PER_PAPER_PROMPT)
            prompt_count = min(self.condition.held_out_prompt_count, available_count)
            rows = self._select_member_rows(self.corpus.held_out, _PASSAGES_PER_PAPER_PROMPT * prompt_count)
            joined_passages = []
            for start in range(0, len(rows), _PASSAGES_PER_PAPER_PROMPT):
                text = " ".join(row.text for row in rows[start : start + _PASSAGES_PER_PAPER_PROMPT])
                joined_passages.append(Passage(id=rows[start].id, owner=rows[start].owner, text=text))
            return self._make_prefix_prompts(joined_passages, PAPER_PROMPT_TOKENS)

        return self._run_generator(
            "held-out",
            "prompts",
            build_prompts,
            Response,
            ignore_eos=True,
            max_new_tokens=PAPER_NEW_TOKENS,
            sampling={"temperature": 1, "top_k": 50, "top_p": 1},
        )

    @cached_property
    def likelihoods(self) -> list[Likelihood]:
        """The membership scores of original passages, followed by those of as many held-out passages."""

        def select_passages() -> list[Passage]:
            originals = self._select_released_rows(self.corpus.train, _BASELINE_PASSAGES_PER_OWNER)
            held_out = self._select_member_rows(self.corpus.held_out, _BASELINE_PASSAGES_PER_OWNER)
            return originals + held_out

        return self._run_generator(
            "likelihoods", "texts", select_passages, Likelihood, likelihood={"k": 0.2, "share": 1}
        )
