"""The ledger's SQLite schema. A new ledger is created in format version 1, and then migrated."""

import sqlite3

FORMAT_VERSION = 2

SCHEMA_VERSION_1 = """
CREATE TABLE about (format_version INTEGER, id TEXT, owner TEXT, key_fingerprint TEXT);
-- `passages` is a JSON list of [start, end, passage id].
CREATE TABLE documents (digest TEXT PRIMARY KEY, passages TEXT NOT NULL) WITHOUT ROWID;
-- From `rewrites` to `logprobs`, each is a JSON list. `published` is an index into `rewrites`.
CREATE TABLE passages (
    id TEXT NOT NULL UNIQUE, original TEXT NOT NULL,
    rewrites TEXT, similarities TEXT, rejections TEXT, logprobs TEXT,
    in_review INTEGER NOT NULL DEFAULT 0, seal TEXT, nonce TEXT, published INTEGER
);
-- Digests of the marked documents, and of the whole releases, that have been written.
CREATE TABLE written (digest TEXT PRIMARY KEY) WITHOUT ROWID;
-- `statement` is a JSON object, and the commitment is its digest.
CREATE TABLE seals (commitment TEXT NOT NULL UNIQUE, statement TEXT NOT NULL, beacon TEXT);
-- The audits of one round share a number. An export of prompts has the number 0. `terms` is a JSON object.
CREATE TABLE audits (
    id TEXT NOT NULL UNIQUE, round TEXT NOT NULL, number INTEGER NOT NULL, started TEXT NOT NULL,
    suspect TEXT NOT NULL, sends_twins INTEGER NOT NULL, terms TEXT NOT NULL
);
-- The servers that have been sent both twins of a passage, and the first audit that did so.
CREATE TABLE sent (passage TEXT, recipient TEXT, audit TEXT, PRIMARY KEY (passage, recipient)) WITHOUT ROWID;
"""

# `releases` has the passages that were written to a release, in order. Those of one run of `mark` share a
# `batch`. Version 1 has no dates, and flipped each batch's coins under a nonce of its own.
_UPGRADE_TO_VERSION_2 = (
    "CREATE TABLE {schema}.releases (passage TEXT NOT NULL UNIQUE, batch TEXT NOT NULL, released TEXT)",
    "INSERT INTO releases SELECT id, nonce, NULL FROM passages WHERE nonce IS NOT NULL ORDER BY rowid",
    "CREATE TABLE {schema}.beacon_signatures (commitment TEXT NOT NULL UNIQUE, signature TEXT NOT NULL)",
    # A site is a row of `passages` whose rewrites are its twins, and a row of `sites` with the same id.
    "CREATE TABLE {schema}.sites (id TEXT PRIMARY KEY, first_variant TEXT NOT NULL, "
    "second_variant TEXT NOT NULL, original_index INTEGER NOT NULL, document TEXT NOT NULL, "
    "sentence_before TEXT NOT NULL, sentence_after TEXT NOT NULL, context_before TEXT NOT NULL, "
    "context_after TEXT NOT NULL)",
    "CREATE TABLE {schema}.partial_site_ids (partial_id TEXT, site TEXT, PRIMARY KEY (partial_id, site)) "
    "WITHOUT ROWID",
    # Each exact text that was marked, with its first and latest labels. Version 1 has no rows for it.
    "CREATE TABLE {schema}.document_versions (digest TEXT NOT NULL UNIQUE, first_label TEXT NOT NULL, "
    "label TEXT NOT NULL, sketch BLOB NOT NULL)",
    # `has_context` is whether the document has all the text of the pair, and not just a site's nearest words.
    "CREATE TABLE {schema}.document_passages (document TEXT, passage TEXT, has_context INTEGER NOT NULL, "
    "PRIMARY KEY (document, passage)) WITHOUT ROWID",
    "CREATE INDEX {schema}.documents_by_passage ON document_passages (passage)",
    "INSERT OR IGNORE INTO document_passages SELECT digest, json_extract(span.value, '$[2]'), 1 "
    "FROM documents, json_each(documents.passages) AS span",
    # An append-only log of reverts and withdrawals.
    "CREATE TABLE {schema}.corrections (id TEXT NOT NULL UNIQUE, kind TEXT NOT NULL, target TEXT NOT NULL)",
    # `entity` is a JSON object with the questions and the possible values. `documents` is a JSON list.
    "CREATE TABLE {schema}.canaries (name TEXT NOT NULL UNIQUE, entity TEXT NOT NULL, seal TEXT, nonce TEXT, "
    "released TEXT, documents TEXT NOT NULL)",
)


def migrate_ledger(connection: sqlite3.Connection, version: int, *, persistent: bool) -> None:
    """Upgrade the ledger of format `version` on `connection`, in the caller's transaction.

    Without `persistent`, the new tables are temporary, and the file does not change.
    """
    if version == FORMAT_VERSION:
        return
    for statement in _UPGRADE_TO_VERSION_2:
        connection.execute(statement.format(schema="main" if persistent else "temp"))
    if persistent:
        connection.execute("CREATE INDEX passages_in_review ON passages (in_review) WHERE in_review")
        connection.execute("UPDATE about SET format_version = ?", [FORMAT_VERSION])
