"""Validates the Helm chart against a real kube-apiserver, which runs no pod, and the Compose file."""

import json
import os
import secrets
import shutil
import socket
import subprocess
from contextlib import ExitStack
from unittest import mock

import pytest
import yaml

from deploy.local.stack import CHART, render_chart, wait_until
from deploy.local.tools import BIN
from tests.support import tiny
from watershed import plugins
from watershed.cli.main import build_parser
from watershed.cluster.settings import Settings
from watershed_services.generator.backends.exports import ExpectedModel

MARKER_VALUES = {
    "enabled": True,
    "keysSecret": "keys-d",
    "key": "planet.key",
    "claim": "ledgers",
    "ledger": "planet.ledger",
    "tokenSecret": "marker-token",
}
ALL_FEATURES_VALUES = {
    "stages": {
        "attacker": {"replacement": "js-attacker:1"},
        "trainer": {
            "gpus": 2,
            "replicas": 0,
            "nodeSelector": {"pool": "gpu"},
            "tolerations": [{"operator": "Exists"}],
        },
    },
    "secrets": {
        "keys": {"a": "keys-a", "b_2": "keys-b"},
        "hubToken": "hub",
        "serverApiKey": "api",
        "apiKeys": {"a": {"VENDOR_KEY": {"secret": "vendor-key", "url": "https://vendor.example/v1"}}},
    },
    "allow": {"endpoints": ["https://vendor.example/v1"]},
    "networkPolicy": {"egress": [{"ports": [{"port": 443}]}]},
    "hub": {"offline": True, "cacheClaim": "models"},
    "image": {"pullSecrets": ["registry"]},
    "exportsClaim": "exports",
    "tgi": {"enabled": True},
    "vllm": {"enabled": True, "gpus": 2, "args": ["--max-model-len=512"]},
    "serviceAccounts": {
        "attacker": {"annotations": {"eks.amazonaws.com/role-arn": "attacker-role"}},
        "coordinator": {},
        "provision": {"name": "admin"},
    },
    "keda": {"enabled": True},
    "watch": {
        "enabled": True,
        "keysSecret": "keys-c",
        "claim": "ledgers",
        "envSecret": "api-keys",
        "tenant": "a",
    },
    "marker": MARKER_VALUES | {"tlsSecret": "marker-tls", "gpus": 1, "glossary": {"forbid": ["almost"]}},
}
PRODUCTION_VALUES = yaml.safe_load((CHART / "production.yaml").read_text())


def make_keda_crd(kind):
    names = {"kind": kind, "plural": f"{kind.lower()}s"}
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    version = {"name": "v1alpha1", "served": True, "storage": True, "schema": schema}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{names['plural']}.keda.sh"},
        "spec": {"group": "keda.sh", "names": names, "scope": "Namespaced", "versions": [version]},
    }


def find_free_ports(port_count):
    """Return `port_count` distinct free ports on loopback."""
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(port_count)]
        return [server_socket.getsockname()[1] for server_socket in sockets]


def write_credentials(directory, api_port):
    """Write the API server's token file and signing key, and a kubeconfig for `api_port`, to `directory`."""
    token = secrets.token_hex(16)
    (directory / "tokens").write_text(f"{token},admin,admin,system:masters\n")
    subprocess.run([BIN / "openssl", "genrsa", "-out", "account.pem"], cwd=directory, check=True)
    cluster = {"server": f"https://127.0.0.1:{api_port}", "certificate-authority": "certs/apiserver.crt"}
    config = {
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [
            {"name": "test", "context": {"cluster": "test", "user": "test", "namespace": "default"}}
        ],
        "current-context": "test",
    }
    (directory / "config").write_text(json.dumps(config))


@pytest.fixture(scope="module")
def kube(tmp_path_factory):
    """A function that runs helm or kubectl in a namespace that enforces Pod Security "restricted"."""
    directory = tmp_path_factory.mktemp("kube")
    client_port, peer_port, api_port = find_free_ports(3)
    write_credentials(directory, api_port)
    etcd_url = f"http://127.0.0.1:{client_port}"
    server_commands = (
        f"etcd --listen-client-urls={etcd_url} --advertise-client-urls={etcd_url} "
        f"--listen-peer-urls=http://127.0.0.1:{peer_port}",
        f"kube-apiserver --etcd-servers={etcd_url} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 "
        f"--secure-port={api_port} --cert-dir=certs --token-auth-file=tokens --service-account-issuer=test "
        "--service-account-key-file=account.pem --service-account-signing-key-file=account.pem "
        "--endpoint-reconciler-type=none --disable-admission-plugins=ServiceAccount "
        "--service-cluster-ip-range=10.0.0.0/24",
    )

    def run_command(command, stdin=None, check=True):
        program, *args = command.split()
        env = os.environ | {"KUBECONFIG": str(directory / "config"), "HOME": str(directory)}
        result = subprocess.run(
            [BIN / program, *args], input=stdin, env=env, cwd=CHART, capture_output=True, text=True
        )
        if check:
            assert result.returncode == 0, result.stderr
        return result

    with ExitStack() as stack, (directory / "log").open("w") as log_file:
        for program, *args in map(str.split, server_commands):
            process = subprocess.Popen([BIN / program, *args], cwd=directory, stderr=log_file)
            stack.callback(process.kill)
        labels = " ".join(f"pod-security.kubernetes.io/{mode}=restricted" for mode in ("enforce", "warn"))
        label_command = f"kubectl label namespace default {labels}"
        wait_until(lambda: run_command(label_command, check=False).returncode == 0, "the API server", 60)
        crds = [make_keda_crd(kind) for kind in ("ScaledObject", "TriggerAuthentication")]
        run_command("kubectl apply -f -", yaml.dump_all(crds))
        run_command("kubectl wait --for=condition=Established crd --all")
        yield run_command


def test_install_and_upgrade_keep_the_generated_secrets(kube):
    def read_secrets():
        listing = json.loads(kube("kubectl get secrets -l app.kubernetes.io/name=watershed -o json").stdout)
        return {secret["metadata"]["name"]: secret["data"] for secret in listing["items"]}

    kube("helm install trial .")
    initial_secrets = read_secrets()
    kube("helm upgrade trial . -f -", json.dumps(ALL_FEATURES_VALUES))
    assert set(initial_secrets) == {"trial-credentials", "trial-tls", "trial-tokens"}
    assert initial_secrets.items() <= read_secrets().items()
    assert "js-attacker:1" in kube("kubectl get deployment trial-attacker -o json").stdout
    kube("helm uninstall trial")
    assert read_secrets() == initial_secrets


@pytest.mark.parametrize(
    "values", [{}, ALL_FEATURES_VALUES, PRODUCTION_VALUES], ids=["default", "all_features", "production"]
)
def test_every_manifest_is_valid_and_restricted(kube, values):
    command = "kubectl apply --dry-run=server --warnings-as-errors -f -"
    manifests = yaml.dump_all(render_chart(values))
    kube(command, manifests)
    assert "PodSecurity" in kube(command, manifests.replace("runAsNonRoot: true", ""), check=False).stderr


def test_keda_before_2_21_is_rejected(kube):
    command = "helm install old . --dry-run=server --set keda.enabled=true"
    label_command = "kubectl label --overwrite crd scaledobjects.keda.sh app.kubernetes.io/version="
    kube(label_command + "2.20.2")
    rejection = kube(command, check=False)
    kube(label_command + "2.21.0")
    kube(command)
    assert "Upgrade to KEDA 2.21" in rejection.stderr


def render_workloads(values):
    """Return the spec of service workload that the chart renders for `values`, by component."""
    return {
        manifest["metadata"]["labels"]["app.kubernetes.io/component"]: manifest["spec"]
        for manifest in render_chart(values)
        if manifest["kind"] in ("Deployment", "StatefulSet", "Job")
    }


def test_keys_are_mounted_in_two_stages_and_replacement_gets_only_the_hub_token():
    specs = render_workloads(ALL_FEATURES_VALUES)
    assert {name for name, spec in specs.items() if "keys-a" in json.dumps(spec)} == {"watermarker", "scorer"}
    (replacement,) = specs["attacker"]["template"]["spec"]["initContainers"]
    assert [variable["name"] for variable in replacement["env"] if "valueFrom" in variable] == ["HF_TOKEN"]
    assert {mount["name"] for mount in replacement["volumeMounts"]} == {"tmp", "scratch", "models"}


def test_only_the_generator_mounts_an_api_key():
    manifests = [manifest for manifest in render_chart(ALL_FEATURES_VALUES) if "vendor-key" in str(manifest)]
    assert [manifest["metadata"]["name"] for manifest in manifests] == ["local-generator"]


def test_api_key_for_an_unlisted_endpoint_is_rejected():
    with pytest.raises(ValueError, match=r"VENDOR_KEY\.url is not in allow\.endpoints"):
        render_chart(ALL_FEATURES_VALUES | {"allow": {}})


def test_per_stage_values_are_applied():
    trainer = render_workloads(ALL_FEATURES_VALUES | {"keda": {"enabled": False}})["trainer"]
    assert trainer["replicas"] == 0
    assert trainer["template"]["spec"]["nodeSelector"] == {"pool": "gpu"}
    assert trainer["template"]["spec"]["containers"][0]["resources"]["limits"] == {"nvidia.com/gpu": 2}
    assert set(render_workloads(PRODUCTION_VALUES)) == {
        "coordinator",
        "provision",
        *plugins.list_plugin_names("stages"),
    }


@pytest.fixture(scope="module")
def pods():
    """The pod specs for `ALL_FEATURES_VALUES`, by component."""
    return {name: spec["template"]["spec"] for name, spec in render_workloads(ALL_FEATURES_VALUES).items()}


def get_variables(pod):
    return {variable["name"]: variable.get("value") for variable in pod["containers"][0]["env"]}


@pytest.mark.parametrize(("name", "gpu_count"), [("trainer", "2"), ("marker", "1")])
def test_gpu_pod_requires_its_gpus_and_has_the_driver_path(pods, name, gpu_count):
    assert get_variables(pods[name])["WATERSHED_GPUS"] == gpu_count
    assert get_variables(pods[name])["LD_LIBRARY_PATH"] == "/usr/local/nvidia/lib64"
    assert "WATERSHED_GPUS" not in get_variables(pods["generator"])


@pytest.mark.parametrize("name", ["trainer", "marker", "tgi", "vllm"])
def test_gpu_pod_has_shared_memory(pods, name):
    assert {"name": "shm", "mountPath": "/dev/shm"} in pods[name]["containers"][0]["volumeMounts"]
    assert {"name": "shm", "emptyDir": {"medium": "Memory"}} in pods[name]["volumes"]


def test_tgi_uses_the_image_that_is_built_for_the_pod_user(pods):
    user_id = pods["tgi"]["securityContext"]["runAsUser"]
    assert pods["tgi"]["containers"][0]["image"].startswith("watershed/tgi:")
    assert f"USER {user_id}:" in (tiny.ROOT / "deploy/tgi.Dockerfile").read_text()


def test_vllm_is_started_with_the_exported_model_and_adapter(pods, tmp_path):
    adapter_directory = tmp_path / "an adapter"
    adapter_directory.mkdir()
    (adapter_directory / "adapter_config.json").write_text('{\n  "r": 24,\n  "rank_pattern": {}\n}')
    expected_model = ExpectedModel("org/base", "commit", adapter_directory, "digest")
    (tmp_path / "wanted.env").write_text("\n".join(expected_model.format_launcher_settings()))
    # The stand-in for vLLM prints its arguments, and then stops the script that started it.
    (tmp_path / "vllm").write_text('#!/bin/bash\nprintf "%s\\n" "$@"\nkill $PPID\n')
    (tmp_path / "vllm").chmod(0o700)
    (container,) = pods["vllm"]["containers"]
    env = {"PATH": f"{tmp_path}:{os.defpath}", "WANTED_FILE": str(tmp_path / "wanted.env")}
    command = [*container["command"], *container["args"]]
    result = subprocess.run(command, env=env, capture_output=True, text=True, timeout=30)
    assert result.stdout.splitlines() == [
        *("serve", "org/base", "--revision=commit", "--tokenizer-revision=commit"),
        *("--enable-lora", "--max-lora-rank=32", "--lora-modules", f"digest={adapter_directory}"),
        *("--host=0.0.0.0", "--port=8080", "--generation-config=vllm", "--tensor-parallel-size=2"),
        "--max-model-len=512",
    ]
    assert "http://local-vllm.default.svc:8080/v1" in get_variables(pods["generator"])["WATERSHED_SERVERS"]


def test_service_accounts_replace_static_keys():
    values = {
        "minio": {"external": "https://s3.example.com", "staticKeys": False},
        "serviceAccounts": ALL_FEATURES_VALUES["serviceAccounts"],
        "networkPolicy": {"enabled": False},
    }
    manifests = render_chart(values)
    annotations = {
        manifest["metadata"]["name"]: manifest["metadata"]["annotations"]
        for manifest in manifests
        if manifest["kind"] == "ServiceAccount"
    }
    account_names = {
        spec["template"]["spec"].get("serviceAccountName") for spec in render_workloads(values).values()
    }
    assert annotations == {
        "local-attacker": {"eks.amazonaws.com/role-arn": "attacker-role"},
        "local-coordinator": {},
    }
    assert account_names == {"admin", "local-attacker", "local-coordinator", None}
    assert "WATERSHED_S3_SECRET_KEY" not in json.dumps(manifests)


def render_marker(values):
    """Return the marker's manifests for `values`, by kind."""
    return {
        manifest["kind"]: manifest
        for manifest in render_chart(values)
        if manifest["metadata"]["name"] == "local-marker"
    }


def test_marker_is_disabled_by_default():
    assert render_marker({}) == {}


def test_marker_is_one_pod_whose_arguments_refer_to_its_volumes():
    manifests = render_marker({"marker": ALL_FEATURES_VALUES["marker"] | {"maxBodyBytes": 2_000_000}})
    deployment = manifests["Deployment"]["spec"]
    pod = deployment["template"]["spec"]
    (container,) = pod["containers"]
    args = build_parser().parse_args(container["args"])
    volumes = {volume["name"]: volume for volume in pod["volumes"]}
    mounts = {mount["mountPath"]: volumes[mount["name"]] for mount in container["volumeMounts"]}
    assert deployment["replicas"] == 1
    assert deployment["strategy"] == {"type": "Recreate"}
    assert container["image"].startswith("watershed/marker:")
    assert (
        mounts[args.ledger.removesuffix("/planet.ledger")]["persistentVolumeClaim"]["claimName"] == "ledgers"
    )
    assert mounts[args.key.removesuffix("/planet.key")]["secret"]["secretName"] == "keys-d"
    assert mounts[args.token_file.removesuffix("/token")]["secret"]["secretName"] == "marker-token"
    assert mounts[args.tls_directory]["secret"]["secretName"] == "marker-tls"
    assert mounts[args.glossary.removesuffix("/glossary.yaml")]["configMap"]["name"] == "local-marker"
    assert yaml.safe_load(manifests["ConfigMap"]["data"]["glossary.yaml"]) == {"forbid": ["almost"]}
    assert args.max_body_bytes == 2_000_000
    assert pod["terminationGracePeriodSeconds"] > args.drain_seconds
    assert container["readinessProbe"]["httpGet"] == {"path": "/readyz", "port": args.port, "scheme": "HTTPS"}
    assert manifests["Service"]["spec"]["ports"] == [{"port": args.port}]


def test_offline_marker_admits_only_its_peers_and_reaches_only_dns():
    peers = [{"podSelector": {"matchLabels": {"app": "cms"}}}]
    values = {"marker": MARKER_VALUES, "networkPolicy": {"markerFrom": peers}, "hub": {"offline": True}}
    policy = render_marker(values)["NetworkPolicy"]["spec"]
    assert policy["ingress"] == [{"ports": [{"port": 8080}], "from": peers}]
    assert policy["egress"] == [{"ports": [{"port": 53, "protocol": "UDP"}, {"port": 53, "protocol": "TCP"}]}]


def test_no_password_has_a_default():
    def render_secrets():
        return {
            manifest["metadata"]["name"]: manifest["data"]
            for manifest in render_chart({})
            if manifest["kind"] == "Secret"
        }

    first_secrets = render_secrets()
    second_secrets = render_secrets()
    constant_keys = {
        key
        for name, data in first_secrets.items()
        for key, value in data.items()
        if second_secrets[name][key] == value
    }
    assert all(key.startswith("s3-user-") for key in constant_keys)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"stages": {"trainer": {"replica": 2}}}, "replica"),
        ({"stages": {"trainer": {"gpus": -1}}}, "gpus"),
        ({"watch": {"enabled": True}}, "Set watch.claim"),
        ({"marker": MARKER_VALUES | {"tokenSecret": ""}}, "Set marker.tokenSecret"),
        ({"marker": MARKER_VALUES | {"replicas": 2}}, "replicas"),
        ({"tgi": {"enabled": True}}, "Set exportsClaim"),
        ({"minio": {"staticKeys": False}}, "Set minio.external"),
        (PRODUCTION_VALUES | {"secrets": {}}, "Set secrets.credentials"),
        (PRODUCTION_VALUES | {"networkPolicy": {}}, "networkPolicy.egress"),
    ],
)
def test_invalid_values_raise_descriptive_errors(values, message):
    with pytest.raises(ValueError, match=message):
        render_chart(values)


def test_compose_requires_secrets_and_gives_each_service_valid_settings(tmp_path):
    (tmp_path / "deploy").mkdir()
    for name in ("docker-compose.yml", "deploy/compose-secrets"):
        shutil.copy(tiny.ROOT / name, tmp_path / name)
    command = [BIN / "docker-compose", "--profile=gpu", "--profile=vllm", "config", "--format=json"]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True).returncode != 0
    subprocess.run([tmp_path / "deploy/compose-secrets"], check=True)
    services = json.loads(subprocess.check_output(command, cwd=tmp_path))["services"]
    watershed_services = {
        name: service for name, service in services.items() if service["image"].startswith("watershed/")
    }
    assert set(watershed_services) == {"coordinator", "provision", *plugins.list_plugin_names("stages")}
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", ())} == {
        "127.0.0.1"
    }
    for service in watershed_services.values():
        build_parser().parse_args(service["command"])
        env = {name: value for name, value in service["environment"].items() if name.startswith("WATERSHED_")}
        assert {name.removeprefix("WATERSHED_").lower() for name in env} <= set(Settings.model_fields)
        directory_settings = dict.fromkeys(("WATERSHED_KEYS", "WATERSHED_TOKENS"), str(tmp_path))
        with mock.patch.dict(os.environ, env | directory_settings):
            assert Settings.from_environment().kafka_password
