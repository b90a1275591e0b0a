"""Converts a rendered pod to local commands, with ports on loopback and volumes as directories."""

import base64
import os
import re
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from huggingface_hub.constants import HF_HOME

from deploy.local.tools import KAFKA_JARS, PATH, TOOLS

Manifest = dict[str, Any]

# Each image's entrypoint, by container name, for when the chart sets `args` and no `command`.
_ENTRYPOINTS = {
    "minio": ["minio"],
    "replacement": ["node", str(TOOLS.parent / "examples/replacement-attacker/attacker.js")],
}
_SERVICE_ADDRESS = re.compile(r"local-([\w-]+)\.default\.svc:(\d+)")
_MOUNT_PATH = re.compile(r"/mnt/(\w+)")
_VARIABLE_REFERENCE = re.compile(r"\$\((\w+)\)")


@dataclass(frozen=True)
class Command:
    """The local process that replaces one container."""

    args: list[str]
    environment: dict[str, str]
    # Whether it is an init container, which must exit before the next command starts.
    is_init: bool


@dataclass(frozen=True)
class Pod:
    """One replica of a workload in the chart."""

    # The component's name, followed from the second replica by its number: "scorer", "scorer.2".
    name: str
    spec: Manifest
    # Secrets and ConfigMaps, by name.
    data_sources: Mapping[str, Manifest]
    directory: Path
    # Maps a pod's name and a container port to a local port.
    get_local_port: Callable[[str, int], int]

    def prepare_commands(self) -> list[Command]:
        """Write the pod's volumes to disk, and return a command for each container, in start order."""
        self._mount_volumes()
        commands = []
        for container in self.spec.get("initContainers", ()):
            # An init container with a restart policy is a sidecar, which keeps running.
            commands.append(self._build_command(container, is_init="restartPolicy" not in container))
        for container in self.spec["containers"]:
            commands.append(self._build_command(container, is_init=False))
        return commands

    def _localize_text(self, text: str) -> str:
        """Return `text` with the cluster's addresses, ports and mount paths replaced by local ones."""
        text = _SERVICE_ADDRESS.sub(
            lambda match: f"localhost:{self.get_local_port(match[1], int(match[2]))}", text
        )
        container_ports = [
            str(port["containerPort"])
            for container in self.spec["containers"]
            for port in container.get("ports", ())
        ]
        if container_ports:
            port_pattern = rf"(?<=[:=])({'|'.join(container_ports)})\b"
            text = re.sub(
                port_pattern, lambda match: str(self.get_local_port(self.name, int(match[1]))), text
            )
        text = text.replace("0.0.0.0", "127.0.0.1").replace("/opt/kafka/libs", str(KAFKA_JARS))
        shared_volumes = {"models": HF_HOME, "exports": self.directory.parent / "exports"}
        return _MOUNT_PATH.sub(
            lambda match: str(shared_volumes.get(match[1], self.directory / match[1])), text
        )

    def _read_entries(self, source_name: str) -> dict[str, bytes]:
        """Return the data of the Secret or ConfigMap `source_name`, by key."""
        source = self.data_sources[source_name]
        if source["kind"] == "Secret":
            return {key: base64.b64decode(value) for key, value in source["data"].items()}
        return {key: self._localize_text(value).encode() for key, value in source["data"].items()}

    def _mount_volumes(self) -> None:
        volumes = {volume["name"]: volume for volume in self.spec["volumes"]}
        for container in [*self.spec.get("initContainers", ()), *self.spec["containers"]]:
            for mount in container["volumeMounts"]:
                if mount["mountPath"].startswith("/mnt/"):
                    mount_directory = Path(self._localize_text(mount["mountPath"]))
                    self._write_volume(volumes.get(mount["name"], {}), mount_directory)

    def _write_volume(self, volume: Manifest, mount_directory: Path) -> None:
        mount_directory.mkdir(parents=True, exist_ok=True)
        source = volume.get("secret") or volume.get("configMap")
        if not source:
            return
        entries = self._read_entries(source.get("secretName") or source["name"])
        items = source.get("items") or [{"key": key, "path": key} for key in entries]
        for item in items:
            path = mount_directory / item["path"]
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(entries[item["key"]])

    def _build_environment(self, container: Manifest) -> dict[str, str]:
        environment = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("WATERSHED_", "MLFLOW_"))
        }
        environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{PATH}"
        for variable in container.get("env", ()):
            secret_ref = variable.get("valueFrom", {}).get("secretKeyRef")
            if secret_ref:
                value = self._read_entries(secret_ref["name"])[secret_ref["key"]].decode()
            else:
                value = self._localize_text(variable["value"])
            environment[variable["name"]] = value
        return environment

    def _build_command(self, container: Manifest, is_init: bool) -> Command:
        environment = self._build_environment(container)
        entrypoint = container.get("command") or _ENTRYPOINTS.get(container["name"], ["watershed"])
        args = [
            _VARIABLE_REFERENCE.sub(lambda match: environment[match[1]], self._localize_text(argument))
            for argument in [*entrypoint, *container.get("args", ())]
        ]
        return Command(args, environment, is_init)
