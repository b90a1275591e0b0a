"""`python -m deploy.local.tools`: installs the real servers and their tools into `.tools/`."""

import asyncio
import os
import shutil
import subprocess
from pathlib import Path

import rattler

TOOLS = Path(__file__).resolve().parents[2] / ".tools"
BIN = TOOLS / "env/bin"
KAFKA_JARS = TOOLS / "kafka"
PATH = f"{BIN}{os.pathsep}{os.environ['PATH']}"

_PACKAGE_DIRECTORY = Path(__file__).parent


async def _install_conda_packages() -> None:
    requirements = (_PACKAGE_DIRECTORY / "conda-forge.txt").read_text().split()
    # Hiding CUDA selects the CPU builds, which are much smaller and run on any machine.
    virtual_packages = [
        package
        for package in rattler.VirtualPackage.detect()
        if package.into_generic().name.normalized != "__cuda"
    ]
    packages = await rattler.solve(["conda-forge"], requirements, virtual_packages=virtual_packages)
    await rattler.install(packages, BIN.parent, show_progress=False)


def _install_kafka_jars() -> None:
    shutil.rmtree(KAFKA_JARS, ignore_errors=True)
    goal = ["dependency:copy-dependencies", "-DincludeScope=runtime", f"-DoutputDirectory={KAFKA_JARS}"]
    command = ["mvn", "--batch-mode", "--quiet", "-f", _PACKAGE_DIRECTORY / "pom.xml", *goal]
    # The system's Java comes first on PATH, because it trusts the system's CA certificates.
    environment = os.environ | {"PATH": f"{os.environ['PATH']}{os.pathsep}{BIN}"}
    subprocess.run(command, check=True, env=environment)


def main() -> None:
    """Install the packages in conda-forge.txt and the jars in pom.xml."""
    asyncio.run(_install_conda_packages())
    _install_kafka_jars()


if __name__ == "__main__":
    main()
