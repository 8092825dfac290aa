"""How an expression depends on a column, read from its syntax."""

from collections.abc import Callable, Collection

from countfit.formula.bases import ONE_NUMBER_SUMMARIES
from countfit.formula.functions import LEVELLING
from countfit.formula.logic import LOGIC
from countfit.formula.smooths import is_smooth
from countfit.formula.syntax import Node

LOGARITHMS = ("log", "log2", "log10")
# Learned from the training rows, and constant afterwards.
SUMMARIES = (*ONE_NUMBER_SUMMARIES, "quantile")
# The functions that make a level of every value. `lump` joins values, as `cut` does.
CATEGORIZERS = tuple(function for function in LEVELLING if function != "lump")
WAVES = ("sin", "cos")


def depends(node: Node, name: str) -> bool:
    """Whether the expression changes with the column. A summary such as mean(x) is a constant."""
    if node.kind == "name":
        return node.value == name
    if is_smooth(node):
        # What is in by= is another variable of the term.
        return any(depends(child, name) for child in node.arguments)
    return _function(node) not in SUMMARIES and any(depends(child, name) for child in node.children)


def is_linear(node: Node, name: str) -> bool:
    """Whether the expression is a + b * column."""
    return _is_affine(node, name, lambda part: part.kind == "name")


def is_logarithmic(node: Node, name: str) -> bool:
    """Whether the expression is a + b * log(column)."""
    return _is_affine(node, name, lambda part: _function(part) in LOGARITHMS and _is_power(part.arguments[0], name))


def is_periodic(node: Node, name: str) -> bool:
    """Whether the expression is a wave in the column, as a seasonal term that is written out by hand is."""
    return _is_affine(node, name, lambda part: _function(part) in WAVES)


def has_wave(node: Node, name: str) -> bool:
    """Whether any part of the expression repeats as the column rises, however often."""
    waves = (part for part in node.walk() if _function(part) in (*WAVES, "tan") or part.is_operator("%%"))
    inner = (part.arguments[0] for part in node.walk() if _function(part) == "harmonic")
    return any(depends(part, name) for part in waves) or any(
        part.kind != "name" and depends(part, name) for part in inner
    )


def is_condition(node: Node) -> bool:
    """Whether the expression's value is true or false."""
    return is_condition(node.arguments[0]) if _is_wrapper(node) else node.is_operator(*LOGIC)


def lumps(node: Node) -> bool:
    """Whether the expression joins rare levels."""
    return any(part.function == "lump" for part in node.walk())


def categorized(nodes: Collection[Node]) -> set[str]:
    """The columns whose values these expressions take as levels."""
    calls = (part for node in nodes for part in node.walk() if _function(part) in CATEGORIZERS)
    return {argument.value for call in calls for argument in call.arguments if argument.kind == "name"}


def _is_affine(node: Node, name: str, is_core: Callable[[Node], bool]) -> bool:
    """Whether the expression is a + b * core, where `is_core` recognizes the core."""
    if is_core(node):
        return True
    varying = [child for child in node.children if depends(child, name)]
    if node.kind == "sum" or node.is_operator("+", "-") or _is_wrapper(node):
        return all(_is_affine(child, name, is_core) for child in varying)
    scales = node.is_operator("*") or (
        (node.is_operator("/") or _function(node) in ("scale", "center")) and varying == [node.arguments[0]]
    )
    return scales and len(varying) == 1 and _is_affine(varying[0], name, is_core)


def _is_power(node: Node, name: str) -> bool:
    """Whether the expression is a * column ** b."""
    varying = [child for child in node.children if depends(child, name)]
    if _is_wrapper(node) or node.is_operator("*", "/") or (node.is_operator("^") and varying == [node.arguments[0]]):
        return all(_is_power(child, name) for child in varying)
    return node.kind == "name" and node.value == name


def _is_wrapper(node: Node) -> bool:
    return node.kind == "group" or _function(node) in ("I", "as.numeric")


def _function(node: Node) -> str:
    return node.function if node.arguments else ""
