"""Posts verdict changes to webhooks, in round order and with at-least-once delivery.

Requests are signed as https://www.standardwebhooks.com specifies.
"""

import base64
import hmac
import html
import json
import os
import time
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import httpx2
from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, wait_chain, wait_fixed

from watershed.common.atomic_files import replace_file
from watershed.common.digests import digest_json
from watershed.common.escaping import escape_unprintable
from watershed.errors import TransientError, WatershedError
from watershed.watching.history import History
from watershed.watching.spec import WatchSpec, WebhookSettings, resolve_path
from watershed.watching.state import Row

_RETRY_DELAYS_SECONDS = (1, 4)
_REQUEST_TIMEOUT_SECONDS = 30
_MAX_CONCURRENT_REQUESTS = 32
# A first verdict counts as a change unless it equals this value.
_BASELINE_VERDICT = "not_detected"
_SECRET_PREFIX = "whsec_"
_SECRET_LENGTHS = range(24, 65)


@dataclass(frozen=True)
class Webhook:
    """A URL, and the keys that sign its requests. There are several keys while one is being rotated."""

    url: str = field(repr=False)
    signing_keys: Sequence[bytes] = field(repr=False)


def load_webhook(settings: WebhookSettings, base_directory: Path) -> Webhook | None:
    """Return the webhook of `settings`, if it has one. A file name is relative to `base_directory`."""
    url = settings.webhook
    if settings.webhook_variable:
        url = _read_variable(settings.webhook_variable, "the webhook's URL")
    if not url:
        return None
    if settings.webhook_secret_variable:
        text = _read_variable(settings.webhook_secret_variable, "the webhook's signing secret")
        return Webhook(url, _parse_secrets(text, settings.webhook_secret_variable))
    if settings.webhook_secret_file:
        path = resolve_path(base_directory, settings.webhook_secret_file)
        if not path.is_file():
            raise WatershedError(f"The `webhook_secret_file` {path} does not exist. Check the path.")
        return Webhook(url, _parse_secrets(path.read_text(errors="replace"), str(path)))
    return Webhook(url, ())


def _read_variable(name: str, description: str) -> str:
    value = os.environ.get(name)
    if not value:
        raise WatershedError(f"The environment variable {name} is not set. Set it to {description}.")
    return value


def _parse_secrets(text: str, source_name: str) -> list[bytes]:
    """Return the keys of the whitespace-separated secrets in `text`, which was read from `source_name`."""
    try:
        keys = [base64.b64decode(word.removeprefix(_SECRET_PREFIX), validate=True) for word in text.split()]
    except ValueError:
        keys = []
    if not keys or any(len(key) not in _SECRET_LENGTHS for key in keys):
        raise WatershedError(
            f"The webhook secret in {source_name} must be {_SECRET_PREFIX} and 24 to 64 bytes in base64. "
            f"Generate one with: echo {_SECRET_PREFIX}$(openssl rand -base64 32)"
        )
    return keys


def make_headers(
    signing_keys: Sequence[bytes], message_id: str, timestamp: int, body: bytes
) -> dict[str, str]:
    """Return the headers of an attempt to deliver `body` at the Unix time `timestamp`.

    `message_id` is the same in every attempt. There is one signature for each of `signing_keys`.
    """
    headers = {
        "content-type": "application/json",
        "webhook-id": message_id,
        "webhook-timestamp": str(timestamp),
    }
    if signing_keys:
        content = f"{message_id}.{timestamp}.".encode() + body
        signatures = (base64.b64encode(hmac.digest(key, content, "sha256")).decode() for key in signing_keys)
        headers["webhook-signature"] = " ".join(f"v1,{signature}" for signature in signatures)
    return headers


class _Subscription:
    """Delivers the changes of `owner_name`, or of all owners if it is None, to `webhook`."""

    def __init__(self, webhook: Webhook, watch_name: str, owner_name: str | None, directory: Path) -> None:
        self.owner_name = owner_name
        self._webhook = webhook
        self._watch_name = watch_name
        self._cursor_path = directory / "notified.json"
        cursor = json.loads(self._cursor_path.read_bytes()) if self._cursor_path.exists() else {}
        self.last_round: int = cursor.get("round", 0)
        self._verdicts: dict[str, str] = cursor.get("verdicts", {})

    def deliver_round(self, round_number: int, rows: Sequence[Row], is_latest: bool) -> None:
        """Post the verdict changes in the `rows` of round `round_number`, and advance the cursor."""
        changes = []
        verdicts = dict(self._verdicts)
        for row in rows:
            verdict_key = digest_json(row["suspect"], row["owner"])
            previous_verdict = verdicts.get(verdict_key)
            if row["verdict"] != (previous_verdict or _BASELINE_VERDICT):
                changes.append(row | {"previous": previous_verdict})
            verdicts[verdict_key] = row["verdict"]
        if changes:
            payload = {
                "type": "verdicts.changed",
                "timestamp": changes[0]["started"],
                "watch": self._watch_name,
                "round": round_number,
                "text": _format_changes(changes),
                "changes": changes,
            }
            message_id = f"msg_{digest_json(self.owner_name, payload)[:32]}"
            _post_with_retries(self._webhook, message_id, json.dumps(payload).encode())
        self.last_round = round_number
        self._verdicts = verdicts
        if changes or is_latest:
            replace_file(
                self._cursor_path, json.dumps({"round": round_number, "verdicts": verdicts}).encode()
            )


def send_verdict_changes(history: History, spec: WatchSpec, base_directory: Path) -> list[str]:
    """Post the unsent verdict changes in `history` to the webhooks of `spec`, one request for each round.

    Return an error message for each webhook that failed. The next call resumes at its failed round. Paths are
    relative to `base_directory`.
    """
    subscriptions, errors = _open_subscriptions(history, spec, base_directory)
    latest_round = history.find_last_round_number()
    round_number = 0
    with ThreadPoolExecutor(_MAX_CONCURRENT_REQUESTS) as pool:
        while subscriptions:
            last_delivered_round = min(subscription.last_round for subscription in subscriptions)
            next_round = next(history.iter_rounds_after(max(last_delivered_round, round_number)), None)
            if not next_round:
                break
            round_number, rows = next_round
            rows_by_owner = _group_by_owner(rows)
            futures = {
                subscription: pool.submit(
                    subscription.deliver_round,
                    round_number,
                    rows_by_owner[subscription.owner_name],
                    round_number == latest_round,
                )
                for subscription in subscriptions
                if subscription.last_round < round_number
            }
            for subscription, future in futures.items():
                error = future.exception()
                if error:
                    errors.append(_format_error(subscription.owner_name, error))
                    subscriptions.remove(subscription)
    return errors


def _open_subscriptions(
    history: History, spec: WatchSpec, base_directory: Path
) -> tuple[list[_Subscription], list[str]]:
    """Return a subscription for each valid webhook in `spec`, and an error message for each invalid one."""
    subscriptions = []
    errors = []
    settings_by_owner: list[tuple[str | None, WebhookSettings]] = [(None, spec), *spec.owners.items()]
    for owner_name, settings in settings_by_owner:
        directory = history.root if owner_name is None else history.get_owner_directory(owner_name)
        try:
            webhook = load_webhook(settings, base_directory)
            if webhook:
                subscriptions.append(_Subscription(webhook, spec.name, owner_name, directory))
        except (WatershedError, OSError, ValueError) as error:
            errors.append(_format_error(owner_name, error))
    return subscriptions, errors


def _group_by_owner(rows: list[Row]) -> dict[str | None, list[Row]]:
    """Return `rows` by owner name, and all of them under None."""
    rows_by_owner: dict[str | None, list[Row]] = defaultdict(list, {None: rows})
    for row in rows:
        rows_by_owner[row["owner"]].append(row)
    return rows_by_owner


def _format_error(owner_name: str | None, error: BaseException) -> str:
    return str(error) if owner_name is None else f"owners.{owner_name}: {error}"


def _format_changes(changes: list[Row]) -> str:
    lines = (escape_unprintable(f"{row['owner']} on {row['suspect']}: {row['verdict']}") for row in changes)
    # Chat services display the field `text`, and interpret &, < and > in it as markup.
    return html.escape("\n".join(lines), quote=False)


def _post_with_retries(webhook: Webhook, message_id: str, body: bytes) -> None:
    retrying = Retrying(
        retry=retry_if_exception_type(TransientError),
        stop=stop_after_attempt(len(_RETRY_DELAYS_SECONDS) + 1),
        wait=wait_chain(*map(wait_fixed, _RETRY_DELAYS_SECONDS)),
        reraise=True,
    )
    retrying(_post_body, webhook, message_id, body)


def _post_body(webhook: Webhook, message_id: str, body: bytes) -> None:
    headers = make_headers(webhook.signing_keys, message_id, int(time.time()), body)
    try:
        response = httpx2.post(webhook.url, content=body, headers=headers, timeout=_REQUEST_TIMEOUT_SECONDS)
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        # The message of `error` may contain the URL, which can be a secret.
        cause = type(error).__name__
    else:
        if response.is_success:
            return
        cause = str(response.status_code)
    raise TransientError(f"The webhook failed with {cause}. Delivery is retried after the next round.")
