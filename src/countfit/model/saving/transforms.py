"""What calls such as `poly(x, 2)` and `ns(x, 3)` learned from the rows, in a model file."""

from collections.abc import Iterator

from countfit.design.design import Design
from countfit.design.spec import Spec
from countfit.entries import Entry
from countfit.formula.bases import LEARNED, MOST_COLUMNS, State
from countfit.formula.levels import learns
from countfit.formula.syntax import Node, parse


def write_transforms(design: Design) -> dict[str, State]:
    return {node.spelling: design.states[node.key] for node in _transforms(design.spec)}


def read_transforms(section: Entry, spec: Spec) -> dict[str, State]:
    """What each call had learned, by its key."""
    states = {
        parse(spelling).key: _state(parse(spelling).function, entry) for spelling, entry in section.fields().items()
    }
    if any(node.key not in states for node in _transforms(spec)):
        raise section.damaged("lack one that the formula has")
    return states


def _transforms(spec: Spec) -> Iterator[Node]:
    """The calls in the model that learn from the rows, such as `poly(x, 2)`."""
    return (node for whole in spec.nodes for node in whole.walk() if learns(node))


def _state(function: str, entry: Entry) -> State:
    """What one such call had learned, read from its entry and checked."""

    def few(name: str, length: int | None = None) -> list[float]:
        if len(values := entry[name].array(length)) > MOST_COLUMNS + 1:
            raise entry[name].damaged("are too many")
        return list(values.tolist())

    if function in ("bs", "ns"):
        low, high = few("boundary", 2)
        knots = few("knots")
        if not low < high or [low, *knots, high] != sorted([low, *knots, high]):
            raise entry.damaged("has its knots out of order")
        flags = {name: entry[name].flag() for name in ("intercept", "natural")}
        # Format 1 continues a B-spline as its last polynomial.
        flags["linear_tails"] = entry["linear_tails"].flag() if entry["linear_tails"] else flags["natural"]
        return {"boundary": [low, high], "knots": knots, "degree": entry["degree"].whole(1, MOST_COLUMNS), **flags}
    if function == "quantile":
        shares = few("probs")
        return {"probs": shares, "values": few("values", len(shares))}
    if function == "cut":
        return {"breaks": few("breaks")}
    if function == "lump":
        return {"kept": entry["kept"].texts(), "has_other": entry["has_other"].flag()}
    if function not in LEARNED:
        return {"reference": entry["reference"].text()}
    if function == "poly" and entry["degree"]:
        return {"degree": entry["degree"].whole(1, MOST_COLUMNS)}
    if function == "poly":
        centers = few("centers")
        return {"centers": centers, "norms": few("norms", len(centers) + 1)}
    names = ("center", "scale") if function in ("scale", "center") else ("value",)
    return {name: float(entry[name].array()) for name in names}
