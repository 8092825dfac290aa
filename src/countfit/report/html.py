"""HTML from templates. Everything that is filled in is escaped."""

from functools import cache
from typing import Any


def render(template: str, **values: Any) -> str:
    """The HTML of a template with these values filled in."""
    return str(_environment().get_template(template).render(**values))


@cache
def _environment() -> Any:
    """Jinja's environment. Jinja is imported on first use, so that start-up doesn't pay for it."""
    from jinja2 import Environment, PackageLoader, StrictUndefined

    loader = PackageLoader("countfit.report")
    return Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
