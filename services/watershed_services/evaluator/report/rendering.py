"""Renders a self-contained HTML page from a template."""

import json
from collections.abc import Mapping
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

# The environment caches the compiled templates.
_ENVIRONMENT = Environment(
    loader=PackageLoader("watershed_services.evaluator.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render_page(
    template_name: str, results: Mapping[str, Any], title: str, settings: object, **values: object
) -> str:
    """Render the template `template_name`, with the items of `results` and `values` as its variables.

    `title` is the page's title, and `settings` is shown as JSON at the end of the page.
    """
    settings_json = json.dumps(settings, indent=2, ensure_ascii=False)
    return _ENVIRONMENT.get_template(f"{template_name}.html.jinja").render(
        results, title=title, settings=settings_json, **values
    )
