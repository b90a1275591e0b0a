"""Converts the sections of a spec to the protobuf parameters of tasks.

A task's id is a hash of its parameters. If the conversion dropped a spec field, changing it would reuse
stale results, so every field must either be in the message or be listed in `HANDLED_ELSEWHERE`.
"""

from collections.abc import Mapping
from typing import Any, TypeVar

from google.protobuf.message import Message

from watershed.benchmark.spec.data import Corpus, Owners
from watershed.benchmark.spec.marking import AttackSpec, Judge, Watermark
from watershed.benchmark.spec.models import Audit, Membership, Method, Server, Train, Utility
from watershed.common.config import Config

_Message = TypeVar("_Message", bound=Message)

# For each section, the fields that its message lacks, and how each one reaches the plan instead.
HANDLED_ELSEWHERE: Mapping[type[Config], Mapping[str, str]] = {
    Corpus: {
        "path": "The files are inputs of the task.",
        "language": "It sets WatermarkParams.language.",
    },
    Owners: {"non_members": "It sets non_member_count or non_member_names."},
    Watermark: {
        "scheme": "It sets KeyRef.scheme.",
        "params": "It sets KeyRef.params_json.",
        "run_tests": "It adds the input tests.parquet.",
    },
    AttackSpec: {
        "params": "It sets params_json and models.",
        "label": "It names the evaluator's inputs.",
        "target": "It selects the texts to attack.",
        "min_similarity": "It sets GenerateParams.Review.min_similarity.",
    },
    Judge: {"model": "It sets name for an endpoint, and GenerateParams.model otherwise."},
    Train: {
        "attack": "It selects the input texts.",
        "clean_control": "It adds the tasks of the clean model.",
    },
    Method: {
        "name": "It sets method.",
        "params": "It sets params_json.",
    },
    Membership: {"passages": "It sets share."},
    Utility: {"folder": "The directory is an input of the task."},
    Server: {"logprobs": "It adds the tasks that score twins."},
    Audit: {
        "alpha": "It sets EvaluateParams.alpha.",
        "prompts": "It sets PartitionParams.audit_prompts.",
        "prompt_tokens": "It sets PartitionParams.prompt_tokens.",
        "twin_prompts": "It sets PartitionParams.audit_prompts, for the prompts from pairs.",
        "servers": "It sets server, for each model.",
    },
}


def convert_section(section: Config, message_type: type[_Message], /, **overrides: Any) -> _Message:
    """Return a `message_type` with each field of `section` in the message field of the same name.

    Nested sections become nested messages. `overrides` sets further message fields, and replaces the
    section's values, for example a model's name with its pinned reference. None leaves a field unset.

    Raises:
        TypeError: If a field of `section` is neither in the message nor in `HANDLED_ELSEWHERE`.
    """
    return message_type(**_collect_fields(section, message_type.DESCRIPTOR) | overrides)


def _collect_fields(section: Config, descriptor: Any) -> dict[str, Any]:
    """Return the field values of `section` that map to fields of the message type `descriptor`."""
    skipped_names = HANDLED_ELSEWHERE.get(type(section), {})
    fields = {}
    for name, value in section:
        if name in skipped_names:
            continue
        if name not in descriptor.fields_by_name:
            raise TypeError(
                f"{type(section).__name__}.{name} has no field in {descriptor.full_name}, so it would not "
                "affect the task id. Add it to the message, or list it in HANDLED_ELSEWHERE."
            )
        if isinstance(value, Config):
            fields[name] = _collect_fields(value, descriptor.fields_by_name[name].message_type)
        else:
            fields[name] = value
    return fields
