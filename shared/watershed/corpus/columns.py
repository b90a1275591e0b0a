"""A row of a corpus, with case-insensitive lookup of its columns and nested fields."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

from watershed.errors import WatershedError, format_suggestion

# A malformed header can put a whole document in a column name, so error messages truncate names.
_MAX_SUGGESTION_CHARACTERS = 40
_MAX_SUGGESTED_PATHS = 40
_MAX_PATH_DEPTH = 12


@lru_cache(maxsize=256)
def find_column_indices(column_names: tuple[str, ...], column: str) -> list[int]:
    """Return the indices of the `column_names` that equal `column`.

    If there is no exact match, letter case and surrounding whitespace are ignored.
    """
    exact_indices = [index for index, name in enumerate(column_names) if name == column]
    if exact_indices:
        return exact_indices
    return [index for index, name in enumerate(column_names) if name.strip().casefold() == column.casefold()]


def suggest_column(column: str, column_names: Iterable[str]) -> str:
    """Return an error hint that suggests one of `column_names` for the missing `column`."""
    return format_suggestion(column, (name[:_MAX_SUGGESTION_CHARACTERS] for name in column_names))


@dataclass(slots=True)
class Row:
    """One record of a corpus file, in any format."""

    file_name: str
    # 1-based. In a format that has no lines, it is the row's position.
    line_number: int
    column_names: tuple[str, ...]
    values: Sequence[object]
    # The markup of the text column, if the format specifies it.
    markup: str | None = None

    def is_empty(self) -> bool:
        """Return whether every value is None or a blank string."""
        return all(value is None or (isinstance(value, str) and not value.strip()) for value in self.values)

    def get_text(self, column: str, *, optional: bool = False) -> str:
        """Return the scalar in `column` as text with LF line endings.

        A missing column is an error, unless it is `optional`, in which case the result is "".
        """
        return self._convert_to_text(self._get_value(column, optional), column)

    def get_lines(self, column: str, *, optional: bool = False) -> list[str]:
        """Return each item of the list in `column` as text. A scalar is treated as a list of one item.

        `optional` is as in `get_text`.
        """
        value = self._get_value(column, optional)
        items = value if isinstance(value, list) else [value]
        return [self._convert_to_text(item, column) for item in items]

    def expand_path(self, path: str) -> list["Row"]:
        """Return a row for each value at the dotted `path`, or only this row if `path` is not nested in it.

        The path continues into each item of a list. A new row has the column `path`, and the fields of the
        objects that enclose the value, of which the innermost take precedence.
        """
        if "." not in path or find_column_indices(self.column_names, path):
            return [self]
        fields = dict(zip(self.column_names, self.values, strict=False))
        rows = [
            Row(self.file_name, self.line_number, (*context, path), [*context.values(), value])
            for context, value in _iter_path_values(fields, path, {})
        ]
        return rows or [self]

    def _get_value(self, column: str, optional: bool) -> object:
        indices = find_column_indices(self.column_names, column)
        if len(indices) > 1:
            raise self._make_error(f"{len(indices)} columns are named {column!r}. Rename all but one.")
        if indices:
            return self.values[indices[0]]
        if optional:
            return None
        suggestion = suggest_column(column, dict.fromkeys([*self._list_text_paths(), *self.column_names]))
        raise self._make_error(f"there is no column {column!r}. {suggestion}")

    def _list_text_paths(self) -> list[str]:
        """Return the paths of the strings in nested objects, those of the longest strings first."""
        lengths: dict[str, int] = {}
        for name, value in zip(self.column_names, self.values, strict=False):
            for path, text in _iter_nested_strings(name, value, _MAX_PATH_DEPTH):
                if path != name:
                    lengths[path] = max(lengths.get(path, 0), len(text))
        return sorted(lengths, key=lambda path: -lengths[path])[:_MAX_SUGGESTED_PATHS]

    def _convert_to_text(self, value: object, column: str) -> str:
        if isinstance(value, str):
            text = value
        elif value is None:
            text = ""
        elif isinstance(value, bytes):
            text = value.decode()
        elif isinstance(value, list | dict):
            paths = ", ".join(self._list_text_paths())
            hint = f" Name a nested field by its path: {paths}." if paths else ""
            raise self._make_error(
                f"the column {column!r} must contain text, got a {type(value).__name__}.{hint}"
            )
        elif isinstance(value, float) and value.is_integer():
            text = str(int(value))
        else:
            text = str(value)
        text.encode()  # Raises UnicodeError for a lone surrogate, which a JSON escape can produce.
        return text.replace("\r\n", "\n")

    def _make_error(self, message: str) -> WatershedError:
        return WatershedError(f"{self.file_name}:{self.line_number}: {message}")


def _iter_path_values(
    node: object, path: str, outer_fields: dict[str, object]
) -> Iterator[tuple[dict[str, object], object]]:
    """Yield each value at `path` under `node`, with the fields of the objects that enclose it."""
    if isinstance(node, list):
        for item in node:
            yield from _iter_path_values(item, path, outer_fields)
    if not isinstance(node, dict):
        return
    fields = outer_fields | node
    indices = find_column_indices(tuple(node), path)
    if indices:
        yield fields, list(node.values())[indices[0]]
        return
    for name, value in node.items():
        if path.casefold().startswith(f"{name.casefold()}."):
            if value is None:
                yield fields, None
            yield from _iter_path_values(value, path[len(name) + 1 :], fields)


def _iter_nested_strings(path: str, node: object, max_depth: int) -> Iterator[tuple[str, str]]:
    if isinstance(node, str):
        yield path, node
    elif max_depth and isinstance(node, list):
        for item in node:
            yield from _iter_nested_strings(path, item, max_depth - 1)
    elif max_depth and isinstance(node, dict):
        for name, value in node.items():
            yield from _iter_nested_strings(f"{path}.{name}", value, max_depth - 1)
