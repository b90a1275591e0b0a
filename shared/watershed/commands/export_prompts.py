"""`watershed audit --export-prompts`: writes an audit's prompts to a file, to be asked manually."""

import secrets
from collections.abc import Sequence
from datetime import date
from pathlib import Path

from watershed.auditing.manual import check_export_path, write_prompts
from watershed.auditing.options import AuditOptions
from watershed.auditing.owners import read_owners
from watershed.auditing.queries import list_canary_queries
from watershed.auditing.registration import AuditContext, register_audit
from watershed.auditing.steps import make_prompts
from watershed.auditing.test_selection import SelectionCriteria, compute_query_budget, select_or_repeat_tests
from watershed.auditing.verification import read_earlier_audit
from watershed.common.atomic_files import PathLike, to_path_list
from watershed.common.validation import validate_options
from watershed.contracts.v1.tables_pb2 import Access
from watershed.execution.local_executor import open_local_executor
from watershed.ledger.database import open_ledger
from watershed.ledger.protocol import QueryConfig
from watershed.ledger.snapshot import LedgerSnapshot


def export_prompts(
    keys: PathLike | Sequence[PathLike],
    ledgers: PathLike | Sequence[PathLike],
    out: PathLike,
    *,
    max_queries: int | None = None,
    tests: Sequence[str] = (),
    published_before: date | str | None = None,
    before: PathLike | None = None,
) -> int:
    """Write the prompts that `audit` would send to the file `out`, and return the prompt count.

    `keys`, `ledgers`, `max_queries`, `tests`, `published_before` and `before` have the same meaning as in
    `audit`. The ledgers record the prompts as sent.
    """
    options = validate_options(
        AuditOptions, {"max_queries": max_queries, "tests": tests, "published_before": published_before}
    )
    path = Path(out)
    check_export_path(path)
    owners = read_owners(to_path_list(keys), to_path_list(ledgers))
    earlier_plans = (
        read_earlier_audit(Path(before), to_path_list(keys), owners).tested_plans if before else {}
    )
    criteria = SelectionCriteria(options, Access(), "", compute_query_budget(owners, options))
    export_id = secrets.token_hex(16)
    context = AuditContext(export_id, f"the file {path.name}", is_remote=True, round_id=export_id)
    prompts = []
    owner_data = []
    with open_local_executor(None, (), quiet=True) as executor:
        for owner in owners:
            if not owner.ledger:
                continue
            with open_ledger(owner.ledger, owner.key) as ledger:
                snapshot = LedgerSnapshot(ledger)
                plan = select_or_repeat_tests(snapshot, criteria, earlier_plans)
                data = register_audit(snapshot, plan, context, is_export=True)
            owner_data.append(data)
            prompts += make_prompts(executor, data, QueryConfig())
    return write_prompts(path, prompts, list_canary_queries(owner_data))
