"""The rules of style that ruff doesn't know, on all of the source."""

import ast
from collections import Counter
from functools import cache
from graphlib import TopologicalSorter
from pathlib import Path

import grimp
import pytest

import countfit

ROOT = Path(countfit.__file__).parent


@cache
def nodes():
    return [(path, node) for path in ROOT.rglob("*.py") for node in ast.walk(ast.parse(path.read_text("utf-8")))]


@cache
def kinds():
    """The names of the classes that derive from the parts of a model, found without importing them."""
    bases = {
        node.name: {ast.unparse(base) for base in node.bases} for _, node in nodes() if isinstance(node, ast.ClassDef)
    }
    found = set()
    newest = {"Latent", "Fitter", "Covariance", "Optimum", "Penalty"}
    while newest := {name for name, own in bases.items() if own & newest}:
        found |= newest
    return found


def is_packed_assignment(node):
    """A swap is the one use that separate lines can't replace."""
    if not (
        isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Tuple) and isinstance(node.value, ast.Tuple)
    ):
        return False
    used = {each.id for each in ast.walk(node.value) if isinstance(each, ast.Name)}
    return not all(isinstance(target, ast.Name) and target.id in used for target in node.targets[0].elts)


def is_text_times_boolean(node):
    if not (isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult)):
        return False
    is_text = isinstance(node.left, ast.JoinedStr | ast.List) or isinstance(getattr(node.left, "value", None), str)
    is_negation = isinstance(node.right, ast.UnaryOp) and isinstance(node.right.op, ast.Not)
    is_call = ast.unparse(node.right).startswith(("bool(", "isinstance(", "is_", "has_"))
    return is_text and (isinstance(node.right, ast.Compare | ast.BoolOp) or is_negation or is_call)


def is_write_to_frozen_object(node):
    if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store):
        return ast.unparse(node.value).startswith("vars(")
    if not isinstance(node, ast.Attribute):
        return False
    return node.attr == "__setattr__" or (
        node.attr in ("update", "pop") and ast.unparse(node.value).startswith("vars(")
    )


def is_test_of_kind(node):
    if not (isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id == "isinstance"):
        return False
    return any(isinstance(each, ast.Name) and each.id in kinds() for each in ast.walk(node.args[1]))


@pytest.mark.parametrize(
    ("breaks_rule", "example"),
    [
        (is_packed_assignment, "a, b = 1, 2"),
        (is_text_times_boolean, "'s' * (n > 1)"),
        (is_write_to_frozen_object, "vars(fit)['scale'] = 1"),
        (is_test_of_kind, "isinstance(fit.latent, Absorbed)"),
    ],
)
def test_rule(breaks_rule, example):
    assert any(map(breaks_rule, ast.walk(ast.parse(example))))
    assert [f"{path}:{node.lineno}" for path, node in nodes() if breaks_rule(node)] == []


def test_one_class_to_a_name():
    names = Counter(node.name for _, node in nodes() if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


def test_no_import_circle():
    graph = grimp.build_graph("countfit", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) == len(graph.modules)
