"""Starts, stops and upgrades the chart's pods. All its state is in one directory."""

import json
import os
import random
import signal
import socket
import ssl
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from pathlib import Path
from threading import RLock

import grpc
import psutil
import yaml
from grpc_health.v1 import health_pb2, health_pb2_grpc

from deploy.local.pods import Manifest, Pod
from deploy.local.tools import BIN, TOOLS

CHART = TOOLS.parent / "helm/watershed"

_INFRASTRUCTURE_PODS = ("kafka", "minio", "mlflow")
_SERVICE_KINDS = ("Deployment", "StatefulSet")
_JOB_KINDS = ("Job", "CronJob", "Pod")
# Below the ephemeral range, so that no outgoing connection takes a port while its server is stopped.
_LOCAL_PORT_RANGE = (20_000, 32_000)
_POLL_INTERVAL_SECONDS = 0.1
_JOB_TIMEOUT_SECONDS = 180
_STOP_TIMEOUT_SECONDS = 30
# A process whose creation time differs by more than this has only reused the pid.
_CREATE_TIME_TOLERANCE_SECONDS = 2
_LOG_TAIL_CHARACTERS = 3000


def render_chart(values: Mapping[str, object]) -> list[Manifest]:
    """Return the chart's manifests for the Helm `values`. Raise `ValueError` if Helm rejects them."""
    options = ["--namespace=default", "--kube-version=1.34", "-f", "-"]
    command = [BIN / "helm", "template", "local", CHART, *options]
    result = subprocess.run(command, input=json.dumps(values), capture_output=True, text=True)
    if result.returncode:
        raise ValueError(result.stderr)
    return [manifest for manifest in yaml.safe_load_all(result.stdout) if manifest]


def wait_until(condition: Callable[[], object], description: str, timeout_seconds: float = 180) -> None:
    """Poll `condition` until it is true. After `timeout_seconds`, raise an error that names `description`."""
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"Timed out after {timeout_seconds} s while waiting for {description}.")
        time.sleep(_POLL_INTERVAL_SECONDS)


def _get_component_name(workload: Manifest) -> str:
    return workload["metadata"]["labels"]["app.kubernetes.io/component"]


def _iter_replicas(workload: Manifest) -> Iterator[tuple[str, Manifest]]:
    """Yield the pod name and the pod spec of each replica of `workload`."""
    component_name = _get_component_name(workload)
    workload_spec = workload["spec"].get("jobTemplate", workload)["spec"]
    pod_spec = workload_spec.get("template", workload)["spec"]
    for replica_number in range(1, workload_spec.get("replicas", 1) + 1):
        pod_name = component_name if replica_number == 1 else f"{component_name}.{replica_number}"
        yield pod_name, pod_spec


class Stack:
    """A local release of the chart, with its state, volumes and logs in `directory`."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory.resolve()
        self._lock = RLock()
        (self.directory / "logs").mkdir(0o700, parents=True, exist_ok=True)
        self.directory.chmod(0o700)
        self._state_path = self.directory / "state.json"
        if self._state_path.exists():
            self._state = json.loads(self._state_path.read_text())
        else:
            self._state = {"ports": {}, "files": {}, "pods": {}, "processes": {}}

    def _save_state(self) -> None:
        with self._lock:
            self._state_path.write_text(json.dumps(self._state))

    def get_local_port(self, pod_name: str, container_port: int) -> int:
        """Return the local port for `container_port` of `pod_name`. The first call allocates a free one."""
        port_key = f"{pod_name}:{container_port}"
        with self._lock:
            ports = self._state["ports"]
            while port_key not in ports:
                candidate = random.SystemRandom().randrange(*_LOCAL_PORT_RANGE)
                with suppress(OSError), socket.create_server(("127.0.0.1", candidate)):
                    if candidate not in ports.values():
                        ports[port_key] = candidate
            return ports[port_key]

    def _get_pod(self, pod_name: str) -> Pod:
        spec = self._state["pods"][pod_name]
        return Pod(pod_name, spec, self._state["files"], self.directory / pod_name, self.get_local_port)

    @property
    def running_pods(self) -> list[str]:
        """The names of the pods that have a live process."""
        return [pod_name for pod_name in self._state["processes"] if self.list_processes(pod_name)]

    def apply(self, values: Mapping[str, object], secrets: Sequence[Manifest] = ()) -> None:
        """Install or upgrade the chart with `values`, like `helm upgrade --install --wait`.

        `secrets` are added or replaced, and generated secrets are kept. A pod restarts if its spec changed.
        """
        data_sources = self._state["files"]
        pod_specs = {}
        job_names = set()
        for manifest in [*secrets, *render_chart(values)]:
            kind = manifest["kind"]
            name = manifest["metadata"]["name"]
            if kind == "ConfigMap" or (
                kind == "Secret" and (name not in data_sources or manifest in secrets)
            ):
                data_sources[name] = manifest
            elif kind in _SERVICE_KINDS:
                pod_specs.update(_iter_replicas(manifest))
            elif kind in _JOB_KINDS:
                pod_specs.update(_iter_replicas(manifest))
                job_names.add(_get_component_name(manifest))
        changed_pods = [
            name for name in self.running_pods if pod_specs.get(name) != self._state["pods"][name]
        ]
        self.stop(*changed_pods)
        self._state["pods"] = pod_specs
        skipped_pods = {*job_names, *self.running_pods}
        pods_to_start = [name for name in pod_specs if name not in skipped_pods]
        self._launch_pods(pods_to_start)
        if "kafka" in pods_to_start or "minio" in pods_to_start:
            self.run_job("provision")
        self._wait_until_ready(pods_to_start)

    def run_job(self, pod_name: str) -> None:
        """Run the job `pod_name` to completion, and raise `RuntimeError` if it fails."""
        self._launch_pod(pod_name, wait_for_exit=True)

    def start(self, *pod_names: str) -> None:
        """Start the pods `pod_names`, and wait until they are ready."""
        self._launch_pods(pod_names)
        self._wait_until_ready(pod_names)

    def _launch_pods(self, pod_names: Sequence[str]) -> None:
        with ThreadPoolExecutor() as pool:
            list(pool.map(self._launch_pod, pod_names))

    def _launch_pod(self, pod_name: str, wait_for_exit: bool = False) -> None:
        process_records = []
        with self.get_log_path(pod_name).open("ab") as log_file:
            for command in self._get_pod(pod_name).prepare_commands():
                process = psutil.Popen(
                    command.args,
                    env=command.environment,
                    cwd=self.directory,
                    stdin=subprocess.DEVNULL,
                    stdout=log_file,
                    stderr=log_file,
                    start_new_session=True,
                )
                process_records.append([process.pid, process.create_time()])
                with self._lock:
                    self._state["processes"][pod_name] = process_records
                    self._save_state()
                if command.is_init or wait_for_exit:
                    exit_status = process.wait(_JOB_TIMEOUT_SECONDS)
                    if exit_status:
                        raise RuntimeError(
                            f"The pod {pod_name} failed with status {exit_status}. See "
                            f"{self.get_log_path(pod_name)}"
                        )

    def get_log_path(self, pod_name: str) -> Path:
        """Return the path of the log file of `pod_name`."""
        return self.directory / "logs" / f"{pod_name}.log"

    def list_processes(self, pod_name: str) -> list[psutil.Process]:
        """Return the live processes of `pod_name`, with the main container last."""
        live_processes = []
        for pid, create_time in self._state["processes"].get(pod_name, ()):
            with suppress(psutil.NoSuchProcess):
                process = psutil.Process(pid)
                is_same_process = abs(process.create_time() - create_time) < _CREATE_TIME_TOLERANCE_SECONDS
                if is_same_process and process.status() != psutil.STATUS_ZOMBIE:
                    live_processes.append(process)
        return live_processes

    def stop(self, *pod_names: str, stop_signal: signal.Signals = signal.SIGTERM) -> None:
        """Send the signal `stop_signal` to the pods `pod_names`, and kill any that does not exit in time."""
        with ThreadPoolExecutor(16) as pool:
            list(pool.map(partial(self._stop_pod, stop_signal=stop_signal), pod_names))

    def _stop_pod(self, pod_name: str, stop_signal: signal.Signals) -> None:
        for process in reversed(self.list_processes(pod_name)):
            with suppress(ProcessLookupError):
                os.killpg(process.pid, stop_signal)
            try:
                wait_until(partial(self._has_exited, pod_name, process), pod_name, _STOP_TIMEOUT_SECONDS)
            except TimeoutError:
                os.killpg(process.pid, signal.SIGKILL)

    def _has_exited(self, pod_name: str, process: psutil.Process) -> bool:
        return process not in self.list_processes(pod_name)

    def stop_all(self) -> None:
        """Stop every pod. Kafka, MinIO and MLflow stop last, because the other pods use them."""
        self.stop(*(pod_name for pod_name in self.running_pods if pod_name not in _INFRASTRUCTURE_PODS))
        self.stop(*self.running_pods)

    def _wait_until_ready(self, pod_names: Sequence[str]) -> None:
        for pod_name in pod_names:
            wait_until(partial(self.is_ready, pod_name), f"{pod_name}. See {self.get_log_path(pod_name)}")

    def is_ready(self, pod_name: str) -> bool:
        """Return whether `pod_name` passes the chart's readiness probe. Raise if the pod has stopped."""
        if not self.list_processes(pod_name):
            log_tail = self.get_log_path(pod_name).read_text()[-_LOG_TAIL_CHARACTERS:]
            raise RuntimeError(f"The pod {pod_name} has stopped:\n{log_tail}")
        probe = self._get_pod(pod_name).spec["containers"][0].get("readinessProbe", {})
        for handler_kind, handler in probe.items():
            # The other fields of a probe are numbers, such as `periodSeconds`.
            if isinstance(handler, dict):
                try:
                    return self._run_probe(
                        handler_kind, handler, self.get_local_port(pod_name, handler["port"])
                    )
                except (OSError, HTTPException, grpc.RpcError):
                    return False
        return True

    def _run_probe(self, handler_kind: str, handler: Manifest, port: int) -> bool:
        socket.create_connection(("127.0.0.1", port), timeout=1).close()
        if handler_kind == "grpc":
            with grpc.insecure_channel(f"127.0.0.1:{port}") as channel:
                request = health_pb2.HealthCheckRequest(service=handler["service"])
                response = health_pb2_grpc.HealthStub(channel).Check(request, timeout=5)
            return response.status == response.SERVING
        if handler_kind == "httpGet":
            ssl_context = ssl.create_default_context(
                cafile=self.get_client_environment()["WATERSHED_CA_FILE"]
            )
            if handler.get("scheme") == "HTTPS":
                connection = HTTPSConnection("localhost", port, context=ssl_context)
            else:
                connection = HTTPConnection("localhost", port)
            connection.request("GET", handler["path"])
            return connection.getresponse().status == 200
        return True

    def get_pod_environment(self, pod_name: str) -> dict[str, str]:
        """Return the environment variables of the main container of `pod_name`."""
        return self._get_pod(pod_name).prepare_commands()[-1].environment

    def get_client_environment(self) -> dict[str, str]:
        """Return the `WATERSHED_` environment variables that connect a client to the stack."""
        return {
            name: value
            for name, value in self.get_pod_environment("test").items()
            if name.startswith("WATERSHED_")
        }
