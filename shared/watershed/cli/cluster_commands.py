"""Defines the cluster CLI commands, which import the dependencies of the `cluster` extra lazily."""

import argparse
import json
import sys
from datetime import datetime
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from watershed.cli.arguments import AddParser
from watershed.cli.output import print_verdicts
from watershed.common.escaping import escape_unprintable
from watershed.errors import WatershedError, format_suggestion

if TYPE_CHECKING:
    from watershed.cluster.client import Client
    from watershed.cluster.settings import Settings
    from watershed.contracts.v1.run_pb2 import RunStatus

# 128 + SIGINT, as shells report it.
_INTERRUPTED_EXIT_CODE = 130


def add_commands(add_parser: AddParser) -> None:
    """Register the cluster's user and operator commands through `add_parser`."""
    _configure_submit_parser(add_parser("submit", help="run a spec on a cluster, and fetch its report"))
    _configure_status_parser(add_parser("status", help="list your runs on a cluster, or show one"))
    _configure_cancel_parser(add_parser("cancel", help="stop a run on a cluster"))
    _configure_gc_parser(add_parser("gc", help="delete your old runs from a cluster, or erase an owner"))
    _configure_serve_parser(add_parser("serve", help="run the coordinator, or a worker for a stage"))
    _configure_provision_parser(
        add_parser("provision", help="create a cluster's topics, buckets and MinIO users")
    )
    _configure_conform_parser(add_parser("conform", help="test a program that replaces a stage"))


def _configure_submit_parser(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("spec", metavar="SPEC.yaml")
    parser.add_argument("--seed", type=int, help="overrides the spec's seed")
    output_group = parser.add_mutually_exclusive_group()
    output_group.add_argument("--out", metavar="DIR", type=Path, help="default: runs/NAME-ID")
    output_group.add_argument("--detach", action="store_true", help="print the run's id, and do not wait")
    parser.set_defaults(handler=_handle_submit)


def _handle_submit(args: argparse.Namespace) -> None:
    with _open_client() as client:
        run_id = client.submit(args.spec, seed=args.seed).id
        print(run_id, flush=True)
        if not args.detach:
            _follow_and_fetch(client, run_id, args.out)


def _configure_status_parser(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN_ID", nargs="?")
    parser.add_argument("--follow", action="store_true", help="wait for the run, and fetch its report")
    parser.add_argument("--out", metavar="DIR", type=Path, help="like --follow, into this directory")
    parser.add_argument("--json", action="store_true", help="print one JSON object for each run")
    parser.set_defaults(handler=_handle_status)


def _handle_status(args: argparse.Namespace) -> None:
    with _open_client() as client:
        if args.follow or args.out:
            if not args.run:
                raise WatershedError(
                    "--follow and --out require a run id. Run `watershed status` to list the run ids."
                )
            _follow_and_fetch(client, args.run, args.out)
            return
        statuses = [client.status(args.run)] if args.run else client.runs()
        for status in statuses:
            if args.json:
                _print_status_as_json(status)
            else:
                _print_status(status, include_jobs=bool(args.run))


def _configure_cancel_parser(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN_ID")
    parser.set_defaults(handler=_handle_cancel)


def _handle_cancel(args: argparse.Namespace) -> None:
    with _open_client() as client:
        status = client.cancel(args.run)
        print(f"{args.run}  {_format_state(status)}")


def _configure_gc_parser(parser: argparse.ArgumentParser) -> None:
    selection_group = parser.add_mutually_exclusive_group(required=True)
    selection_group.add_argument(
        "--keep-days", metavar="DAYS", type=float, help="delete the runs that ended more than DAYS ago"
    )
    selection_group.add_argument(
        "--erase-owner", metavar="NAME", help="delete every run that contains this owner's text"
    )
    parser.add_argument("--dry-run", action="store_true", help="only print what would be deleted")
    parser.set_defaults(handler=_handle_gc)


def _handle_gc(args: argparse.Namespace) -> None:
    with _open_client() as client:
        result = client.gc(keep_days=args.keep_days, erase_owner=args.erase_owner, dry_run=args.dry_run)
    for run_id in result.run_ids:
        print(run_id)
    verb = "Would delete" if args.dry_run else "Deleted"
    run_count = len(result.run_ids)
    print(f"{verb} {run_count:,} runs and {result.objects:,} objects of {result.size_bytes:,} bytes.")


def _configure_serve_parser(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("service", metavar="STAGE", help="a stage, or `coordinator`")
    parser.set_defaults(handler=_handle_serve)


def _handle_serve(args: argparse.Namespace) -> None:
    from watershed import plugins

    service_names = ["coordinator", *plugins.list_plugin_names("stages")]
    if args.service not in service_names:
        raise WatershedError(
            f"Unknown service {args.service!r}. {format_suggestion(args.service, service_names)}"
        )
    settings = _read_settings()
    if args.service == "coordinator":
        # It is resolved by name, because the library must not import the services.
        serve_coordinator = resolve_name("watershed_services.coordinator.server:serve_coordinator")
        serve_coordinator(settings)
    else:
        from watershed.cluster.worker import serve_stage

        serve_stage(args.service, settings)


def _configure_provision_parser(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--users", metavar="DIR", type=Path, help="a directory with one secret key file for each service"
    )
    parser.add_argument("--print-policy", metavar="STAGE", help="only print this service's S3 policy")
    parser.set_defaults(handler=_handle_provision)


def _handle_provision(args: argparse.Namespace) -> None:
    _require_cluster_extra()
    from watershed.cluster.provision import build_s3_policy, provision_cluster

    settings = _read_settings()
    if args.print_policy:
        print(json.dumps(build_s3_policy(settings, args.print_policy), indent=1))
    else:
        provision_cluster(settings, args.users)


def _configure_conform_parser(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("stage", metavar="STAGE")
    parser.add_argument(
        "--at", dest="address", metavar="unix:PATH", required=True, help="the program's socket"
    )
    parser.add_argument(
        "--spec", metavar="SPEC.yaml", type=Path, help="the spec whose tasks are run; default: a tiny one"
    )
    parser.set_defaults(handler=_handle_conform)


def _handle_conform(args: argparse.Namespace) -> None:
    _require_cluster_extra()
    from watershed.cluster.conformance import run_conformance_checks

    results = list(run_conformance_checks(args.stage, args.address, args.spec))
    for check_name, violation in results:
        print(f"FAILED  {check_name}: {violation}" if violation else f"passed  {check_name}")
    if any(violation for _, violation in results):
        raise WatershedError(
            f"The program at {args.address} violates the contract of the {args.stage} stage. See the FAILED "
            "checks above."
        )


def _require_cluster_extra() -> None:
    from watershed.execution.stage import require_modules

    require_modules(("grpc_health", "kafka", "minio", "pydantic_settings"), "cluster", "This command")


def _open_client() -> "Client":
    _require_cluster_extra()
    from watershed.cluster.client import Client

    return Client()


def _read_settings() -> "Settings":
    _require_cluster_extra()
    from watershed.cluster.settings import Settings

    return Settings.from_environment()


def _follow_and_fetch(client: "Client", run_id: str, output_directory: Path | None) -> None:
    """Show the progress of the run `run_id`, then download it to `output_directory` and print verdicts."""
    from watershed.execution.progress import open_progress_bars, show_jobs

    try:
        with open_progress_bars() as progress:
            status = show_jobs(progress, client.follow(run_id))
    except KeyboardInterrupt:
        print(f"The run continues. `watershed cancel {run_id}` stops it.", file=sys.stderr)
        raise SystemExit(_INTERRUPTED_EXIT_CODE) from None
    if _format_state(status) != "finished":
        raise WatershedError(f"The run {run_id} {_format_failure(status) or 'was cancelled.'}")
    output_directory = client.fetch(run_id, output_directory or Path("runs", f"{status.name}-{status.id}"))
    results = json.loads((output_directory / "results.json").read_bytes())
    print_verdicts(results, output_directory)


def _print_status(status: "RunStatus", include_jobs: bool) -> None:
    submit_time = datetime.fromtimestamp(status.submitted)
    print(f"{status.id}  {_format_state(status):9}  {submit_time:%Y-%m-%d %H:%M}  {status.name}")
    if include_jobs:
        for job in status.jobs:
            print(f"  {job.done:>5}/{job.tasks:<5} {job.stage}: {job.label}")
    failure_description = _format_failure(status)
    if failure_description:
        print(f"  It {failure_description}")


def _print_status_as_json(status: "RunStatus") -> None:
    from google.protobuf.json_format import MessageToDict

    # The second argument includes the fields that have their default values.
    fields = MessageToDict(status, True, preserving_proto_field_name=True)
    fields["state"] = _format_state(status)
    print(json.dumps(fields))


def _format_state(status: "RunStatus") -> str:
    from watershed.cluster.client import get_state_name

    return get_state_name(status.state)


def _format_failure(status: "RunStatus") -> str:
    """Return "failed in the STAGE, task ID: CAUSE", or "" if `status` has no failure."""
    failure = status.failure
    if not failure.stage:
        return ""
    task_suffix = f", task {failure.task_id[:8]}" if failure.task_id else ""
    cause = "\n".join(escape_unprintable(line) for line in failure.cause.splitlines())
    return f"failed in the {failure.stage}{task_suffix}: {cause}"
