"""Runs the Python examples in the docs."""

import re

from tests.support.tiny import ROOT


def read_python_examples(page: str) -> list[str]:
    """Return the source of each Python block in the file `page`, which is relative to the repository."""
    return re.findall(r"^```python\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)


def run_python_example(page: str, replacements: dict[str, str] | None = None) -> dict[str, object]:
    """Run the one example in `page` after applying `replacements` to it, and return its variables."""
    (source,) = read_python_examples(page)
    for old, new in (replacements or {}).items():
        assert old in source
        source = source.replace(old, new)
    variables: dict[str, object] = {}
    exec(compile(source, page, "exec"), variables)
    return variables
