import csv
import io

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from countfit.data.files.layout import TextLayout, find_layout
from countfit.data.files.source import Source
from countfit.data.files.text import batches
from countfit.data.files.values import convert, read_column
from countfit.errors import DataError

CELL = st.text('ab1 ,;"\né', max_size=5).map(lambda text: f"x{text}x")


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.tuples(CELL, CELL), min_size=1, max_size=12), st.integers(1, 60), st.sampled_from(",;"))
def test_any_block_size_gives_the_written_cells_and_their_lines(rows, block, separator):
    text = io.StringIO("h;h\n")
    text.seek(4)
    lines = []
    for row in rows:
        lines.append(text.getvalue().count("\n") + 1)
        csv.writer(text, delimiter=separator).writerow(row)
    layout = TextLayout("utf-8", separator, ".", 1, ("a", "b"))
    parsed = list(batches(Source("f", text.getvalue().encode()), layout, block))
    assert [tuple(batch.row(at)) for batch in parsed for at in range(len(batch.lines))] == rows
    assert [line for batch in parsed for line in batch.lines] == lines


def test_a_form_chosen_on_one_batch_converts_the_others():
    source = Source("f", ("y;x\n" + "1;2,5\n" * 30 + "2;1.250,5\n").encode())
    layout = find_layout(source)
    first, *_, last = batches(source, layout, 40)
    form, _ = read_column(first.columns[1], layout.decimal)
    assert convert(last.columns[1], form)[-1].as_py() == 1250.5
    assert convert(pa.chunked_array([["many"]]), form) is None


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b,c\n1,2,3\n\n4,5\n6,7,8\n", "line 4 has 2 cells"),
        ("a,b,c\n1,2,3\n4,5,6\n7,", "line 4 has 2 cells"),
        ("a,b\n1,2\n3,1,200\n4,5\n", "line 3 has 3 cells"),
        ("a,b,\n1,2,\n3,1,200,\n4,5,\n", "line 3 has 4 cells"),
        ("a b c\n1 2 3\n4 5 6\n7 8\n", "line 4 has 2 cells"),
        ("a   b   c\n1   2   3\n4   5   6\n7   8", "line 4 has 2 cells"),
        ("a,b\n1,2\n3,4\nSource: survey\n", "line 4 has 1 cell.*note"),
        ('a,b\n1,x\n2,"y\n3,z\n4,w\n', "line 3 opens a quote"),
        ('a,b\n1,x\n2,"y\n3,"z\n4,w\n', "line 3 opens a quote"),
        ('a,b\n1,x\n2,"y', "line 3 opens a quote"),
        ("a,b\n", "no rows"),
        (" \n\n", "empty"),
        ("a,b\n1," + "x" * 5_000_000, "line of over"),
    ],
    ids=lambda value: value[:30],
)
def test_broken_rows_are_named(parse, content, message):
    with pytest.raises(DataError, match=message):
        parse(content)


def test_rows_of_missing_values_are_kept(parse):
    assert len(parse("a,b\n1,2\nNA,.\n,\n3,4\n")) == 3
    assert len(parse("a,b\n1,2\n,5\n3,4\n", ["a"])) == 3


def test_a_quote_inside_a_cell_is_text(parse):
    assert list(parse('size,y\n5" pipe,1\n6" pipe,2\n')["size"]) == ['5" pipe', '6" pipe']
