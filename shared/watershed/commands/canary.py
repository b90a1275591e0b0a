"""`watershed canary`: writes documents about invented entities, for an owner to publish."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import Field

from watershed.canaries import output
from watershed.canaries.entities import UNSEALED_CANARY_NONCE, draw_value_index
from watershed.canaries.generation import invent_entity
from watershed.common.atomic_files import PathLike
from watershed.common.config import Config
from watershed.common.defaults import DEFAULT_CANARY_DOCUMENTS, DEFAULT_CANARY_ENTITIES
from watershed.common.validation import validate_options
from watershed.errors import WatershedError
from watershed.ledger import canaries, seals
from watershed.ledger.database import Ledger, open_or_create_ledger
from watershed.marking.settings import load_marking_key


@dataclass(frozen=True)
class Canaries:
    """The result of `canary`. The counts cover all the canaries in the ledger."""

    entities: int
    facts: int
    # 0 while a seal awaits its beacon.
    documents: int = 0
    words: int = 0
    # The commitment to publish, if a seal awaits its beacon.
    commitment: str | None = None


class _CanaryOptions(Config):
    entities: int | None = Field(None, ge=1, le=1000)
    documents: int = Field(DEFAULT_CANARY_DOCUMENTS, ge=1, le=200)
    seal: str | None = None
    suspects: list[str] = []
    beacon: str | None = None


def canary(
    key: PathLike,
    ledger: PathLike,
    out: PathLike,
    *,
    entities: int | None = None,
    documents: int | None = None,
    seal: str | None = None,
    suspects: Sequence[str] = (),
    beacon: str | None = None,
) -> Canaries:
    """Add canaries to `ledger` until it has `entities`, and write the documents of all of them to `out`.

    `key` draws the values. `out` is a .jsonl file, a .csv file or a directory, and no file is replaced. Each
    new entity gets `documents` documents. By default, entities are added only to a ledger that has none.
    `seal`, `suspects` and `beacon` have the same meaning as in `mark`.
    """
    suspect_names = [suspects] if isinstance(suspects, str) else suspects
    options = validate_options(
        _CanaryOptions,
        {
            "entities": entities,
            "documents": documents,
            "seal": seal,
            "suspects": [name.rstrip("/") for name in suspect_names],
            "beacon": beacon,
        },
    )
    if options.suspects and not options.seal:
        raise WatershedError(
            "--suspect requires --seal. Pass --seal with a future beacon, or omit --suspect."
        )
    output_path = Path(out)
    output.check_output_path(output_path)
    if any(Path(path).resolve().is_relative_to(output_path.resolve()) for path in (key, ledger)):
        raise WatershedError(
            f"--out {output_path} is published, and contains the secret key or ledger. Pass a separate path."
        )
    with open_or_create_ledger(Path(ledger), load_marking_key(Path(key))) as opened_ledger:
        return _write_canaries(opened_ledger, options, output_path)


def _write_canaries(ledger: Ledger, options: _CanaryOptions, output_path: Path) -> Canaries:
    if options.beacon:
        seals.open_canary_seal(ledger, options.beacon)
    if not _find_pending_commitment(ledger):
        _add_canaries(ledger, options)
    records = seals.read_verified_canaries(ledger)
    fact_count = sum(len(record.entity.facts) for record in records)
    commitment = _find_pending_commitment(ledger)
    if commitment:
        return Canaries(len(records), fact_count, commitment=commitment)
    documents = list(_fill_documents(ledger, records))
    files = output.render_files(output_path, documents)
    output.check_no_conflict(files)
    ledger.commit()
    output.create_files(files)
    canaries.record_release(ledger)
    word_count = sum(len(document.text.split()) for document in documents)
    return Canaries(len(records), fact_count, len(documents), word_count)


def _find_pending_commitment(ledger: Ledger) -> str | None:
    return next((seal.commitment for seal in seals.read_seals(ledger, "canaries") if not seal.value), None)


def _add_canaries(ledger: Ledger, options: _CanaryOptions) -> None:
    """Add canaries to `ledger` until it has `options.entities`. They are committed only with a seal."""
    records = canaries.read_canaries(ledger)
    entity_count = options.entities or len(records) or DEFAULT_CANARY_ENTITIES
    if entity_count < len(records):
        raise WatershedError(
            f"--entities is the total, and {ledger.path} already has {len(records):,}, got {entity_count:,}. "
            "Canaries cannot be removed, so pass a larger number or omit --entities."
        )
    if options.seal and not all(record.seal for record in records):
        raise WatershedError(
            f"{ledger.path} has canaries that were not sealed. Use --seal with a new key and ledger."
        )
    if entity_count == len(records):
        return
    if not options.seal and seals.read_all_seals(ledger):
        raise WatershedError(f"{ledger.path} is sealed, so new canaries need --seal with a new beacon.")
    names = {record.entity.name for record in records}
    for index in range(len(records), entity_count):
        entity, documents = invent_entity(ledger.key, index, options.documents, names)
        canaries.add_canary(ledger, entity, documents, None if options.seal else UNSEALED_CANARY_NONCE)
        names.add(entity.name)
    if options.seal:
        seals.create_canary_seal(ledger, options.seal, options.suspects)


def _fill_documents(
    ledger: Ledger, records: Sequence[canaries.CanaryRecord]
) -> Iterator[output.CanaryDocument]:
    for record in records:
        name = record.entity.name
        values = [
            fact.values[draw_value_index(ledger.key, record.nonce or "", fact.id)]
            for fact in record.entity.facts
        ]
        for number, template in enumerate(canaries.read_documents(ledger, name), 1):
            yield output.CanaryDocument(
                f"{name.lower()}-{number}", template.title, template.fill_values(values)
            )
