"""Static checks on a rewrite of Python or JavaScript code."""

import ast
import re
import warnings
from collections.abc import Iterator

import tree_sitter_javascript
from tree_sitter import Language, Node, Parser

_CODE_FENCE = re.compile(r"^```[\w+-]*[ \t]*\n(.*?)(?:^```|\Z)", re.MULTILINE | re.DOTALL)
# Matches a qualified name with a component that starts with "_" or "#", unless that is a dunder name.
_PRIVATE_NAME = re.compile(r"(^|\.)[_#](?!_\w+__$)")
_JAVASCRIPT = Language(tree_sitter_javascript.language())
# The tree-sitter node types whose children are declarations.
_DECLARATION_CONTAINERS = {
    "program",
    "export_statement",
    "export_clause",
    "lexical_declaration",
    "variable_declaration",
    "class_body",
}


def extract_fenced_code(response: str) -> str:
    """Return the content of the first Markdown code fence in `response`, or `response` if it has none.

    Chat models usually wrap code in a fence, often with surrounding commentary.
    """
    match = _CODE_FENCE.search(response)
    return match[1].strip() if match else response


def find_code_fault(original: str, rewrite: str, language: str) -> str | None:
    """Return the reason to reject `rewrite`, or None if it parses and defines `original`'s public names.

    `language` is "python" or "javascript".
    """
    original_names = _find_public_names(original, language)
    if original_names is None:
        return "original does not parse"
    rewrite_names = _find_public_names(rewrite, language)
    if rewrite_names is None:
        return "does not parse"
    return "public names lost" if original_names - rewrite_names else None


def _find_public_names(code: str, language: str) -> set[str] | None:
    """Return the public top-level and class-level names that `code` defines, or None if it does not parse."""
    if language == "javascript":
        root = Parser(_JAVASCRIPT).parse(code.encode()).root_node
        if root.has_error:
            return None
        names = _iter_javascript_names(root, "")
    else:
        try:
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(code)
                compile(tree, "", "exec")  # Only compilation detects a `return` outside a function.
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return None
        names = _iter_python_names(tree, "")
    return {name for name in names if not _PRIVATE_NAME.search(name)}


def _iter_python_names(parent: ast.AST, prefix: str) -> Iterator[str]:
    for node in ast.iter_child_nodes(parent):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            yield prefix + node.name
        elif isinstance(node, ast.ClassDef):
            yield prefix + node.name
            yield from _iter_python_names(node, f"{prefix}{node.name}.")
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield prefix + node.id
        elif isinstance(node, ast.Assign | ast.AnnAssign | ast.Tuple | ast.If | ast.Try):
            yield from _iter_python_names(node, prefix)


def _iter_javascript_names(parent: Node, prefix: str) -> Iterator[str]:
    for node in parent.named_children:
        name_node = node.child_by_field_name("alias") or node.child_by_field_name("name")
        if node.type in _DECLARATION_CONTAINERS:
            yield from _iter_javascript_names(node, prefix)
        elif name_node and name_node.text:
            qualified_name = prefix + name_node.text.decode()
            yield qualified_name
            if node.type == "class_declaration":
                yield from _iter_javascript_names(node, f"{qualified_name}.")
