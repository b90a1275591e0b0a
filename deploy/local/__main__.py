"""`python -m deploy.local up [VALUES.yaml]` and `python -m deploy.local down`."""

import shlex
import sys
from pathlib import Path

import yaml

from deploy.local.stack import Stack


def start_stack(stack: Stack, values_path: Path | None) -> None:
    """Start or upgrade `stack` with the Helm values in `values_path`, and print how to use it."""
    values = yaml.safe_load(values_path.read_text()) if values_path else {}
    # The holder of the token is this machine's user, who can already read its files.
    values["allow"] = {"modelUploads": True} | values.get("allow", {})
    stack.apply(values)
    exports = (
        f"export {name}={shlex.quote(value)}\n" for name, value in stack.get_client_environment().items()
    )
    (stack.directory / "env").write_text("".join(exports))
    print("The stack is up, with its logs in .stack/logs. To use it:\n")
    print("    . .stack/env && .venv/bin/watershed submit examples/tiny.yaml\n")
    print(f"MLflow: http://localhost:{stack.get_local_port('mlflow', 5000)}")


def main() -> None:
    """Run the command in `sys.argv` on the stack in `.stack/`."""
    command, *arguments = sys.argv[1:]
    stack = Stack(Path(".stack"))
    if command == "down":
        stack.stop_all()
    else:
        start_stack(stack, Path(arguments[0]) if arguments else None)


if __name__ == "__main__":
    main()
