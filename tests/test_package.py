import ast
from pathlib import Path

import pytest

import countfit as cf


def test_type_checkers_see_the_names_that_programs_do():
    tree = ast.parse(Path(cf.__file__).read_text())
    typed = {alias.asname for node in ast.walk(tree) if isinstance(node, ast.ImportFrom) for alias in node.names}
    assert typed - {None} == set(cf.__all__) == set(dir(cf))
    assert all(hasattr(cf, name) for name in cf.__all__)


def test_an_unknown_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="glm"):
        _ = cf.glm
