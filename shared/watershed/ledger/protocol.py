"""Defines the audit parameters that are fixed before scoring. Ledgers and bundles store them as JSON."""

from typing import Any, Literal

from watershed.common.config import Config
from watershed.statistics.sign_flip import ALLOWED_SLOPES
from watershed.statistics.verdict import compute_repeat_correction

BUNDLE_FORMAT_VERSION = 2
# The maximum number of key test prompts for each owner, in an audit that also has a twin test.
DEFAULT_PROMPTS = 50
MAX_PROBE_QUERIES = 80
# Each futility check on a server doubles the correction of later audits, so a ledger makes only this many.
MAX_FUTILITY_CHECKS = 4

TwinTest = Literal["twin_logprob", "twin_top", "twin_text"]


class QueryConfig(Config):
    """Query settings. Prompt lengths use the key's tokenizer, and response lengths use the suspect's."""

    key_prompt_tokens: int = 16
    key_new_tokens: int = 48
    key_temperature: float = 0.5
    twin_new_tokens: int = 1
    # In addition to the tokens that a chat model is given to repeat the prompt.
    chat_new_tokens: int = 8
    # For the end of a sentence about a canary, and for the answer to a question about one.
    canary_new_tokens: int = 6
    question_new_tokens: int = 48


class Stratum(Config):
    """A range of passages from the previous stratum's `end` to this `end`, with a budget of `queries`."""

    end: int
    queries: int


class OwnerTestPlan(Config):
    """One owner's tests and query budgets. If `tests` is empty, only an approximate key test runs."""

    owner: str
    # The key's fingerprint, and the ledger's id.
    key: str
    ledger: str = ""
    # The audit covers this many passages, oldest first.
    passages: int = 0
    # The maximum numbers of queries made from originals and from twins.
    prompts: int = 0
    twin_queries: int = 0
    twin_test: TwinTest | None = None
    # The audit's number in the ledger, and how many audits could have been reported under that number.
    number: int = 0
    share: int = 1
    # If the audit is sealed: the commitments, and the correction for the choice of suspect.
    seals: list[str] = []
    sealed_suspects: int = 0
    note: str = ""

    # Format version 1 has none of the following fields.
    # Whether the pairs are sites of the substitution scheme, and not rewrites.
    uses_sites: bool = False
    strata: list[Stratum] = []
    # The twin test runs once for each of these numbers of passages. Each is the end of a stratum.
    windows: list[int] = []
    # Whether the owner could have chosen which answers are missing.
    penalize_missing: bool = False
    # The ids of sampled pairs that are not sent, and count against the owner whatever `penalize_missing` is.
    withheld: list[str] = []
    # How many of those are in withdrawn documents. The others were sealed but never released.
    withdrawn_count: int = 0
    # "NAME at REVISION" of a reference model that the user named, or "" for the rewriting model.
    reference: str | None = None
    # With fewer answered pairs than this, the verdict is `inconclusive` instead of `not_detected`.
    min_pairs: int = 0
    # The number of the earlier audit whose sample this one repeats, or 0.
    repeats_audit: int = 0
    # The prompt form and other features of the queries, and whether they or the tests differ from those of
    # the audit that this one follows up.
    query_method: list[str] = []
    has_changed_method: bool = False
    # Under a seal, the number of ways of querying among which the owner could have chosen.
    query_methods: int = 4
    # The futility check follows this share of each stratum's pairs, and must rule out `smallest_effect`.
    # Both are 0 if there is no check.
    interim_share: float = 0
    smallest_effect: float = 0
    # The number of futility checks of earlier audits, whose outcomes a server could have observed.
    earlier_checks: int = 0
    # The canary test asks about this many facts, oldest first: by questions, or by sentences to complete.
    canary_facts: int = 0
    asks_questions: bool = False

    @property
    def tests(self) -> list[str]:
        """The names of the tests to run."""
        names = []
        if self.prompts:
            names.append("key")
        if self.twin_test:
            names.append(self.twin_test)
        if self.canary_facts:
            names.append("canary")
        return names

    @property
    def effective_strata(self) -> list[Stratum]:
        """The value of `strata` or, in format version 1, a single stratum that covers all passages."""
        return self.strata or [Stratum(end=self.passages, queries=self.twin_queries)]

    @property
    def effective_number(self) -> int:
        """The audit number for alpha spending. Each seal counts, since it permits one unreported audit."""
        return max(self.number, len(self.seals), 1)

    @property
    def choice_count(self) -> int:
        """The number of alternative results that the owner or the suspect could select from."""
        method_count = self.query_methods if self.seals else 1
        has_slopes = (self.penalize_missing or self.withheld) and self.tests != ["canary"]
        slope_count = len(ALLOWED_SLOPES) if has_slopes else 1
        outcome_count = 1 << self.earlier_checks
        return max(self.share, self.sealed_suspects) * method_count * slope_count * outcome_count

    @property
    def correction(self) -> int:
        """The multiple-testing factor for this owner's p-values, excluding the factor for the test count."""
        return compute_repeat_correction(self.effective_number) * self.choice_count

    def has_same_sample(self, other_plan: "OwnerTestPlan") -> bool:
        """Return whether `other_plan` has the same twin test, the same strata and the same canary queries."""
        fields = ("twin_test", "effective_strata", "canary_facts", "asks_questions")
        return all(getattr(self, name) == getattr(other_plan, name) for name in fields)


class Work(Config):
    """A document that has tested pairs."""

    # Its title, URL or location when it was first marked, or "" if the ledger has none.
    label: str
    # The time of the first release of any of those pairs, if the ledger has it.
    released: str | None
    pair_count: int


class AuditProtocol(Config):
    """The content of a bundle's protocol.json."""

    # The bundle's format version. Version 1 does not store this field.
    format_version: int = 1
    id: str
    started: str
    suspect: str
    alpha: float
    # An `Access` row.
    access: dict[str, Any]
    asking: QueryConfig = QueryConfig()
    owners: list[OwnerTestPlan]
    # The model whose log-probabilities are subtracted, if it is not the rewriting model.
    reference: str = ""
    # The results of an earlier audit to compare with, and the digest of its bundle.
    before: dict[str, Any] = {}
    before_bundle: str = ""

    # Format version 1 has none of the following fields.
    # By owner, oldest first.
    works: dict[str, list[Work]] = {}
    # The names of the body fields and headers that the user added to each request.
    request_fields: list[str] = []
    # The owners whose twin test stopped at its futility check.
    stopped_owners: list[str] = []
