"""Conversion of a column of text cells, piece by piece, in the one form that all of its cells decide."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from countfit.data.files.values import Form, convert, read_column
from countfit.data.large.spool import Spool, Store

# The form is chosen on all distinct cells up to this many, and on a few from each piece beyond.
DISTINCT_CELLS = 300_000
FEW_CELLS = 200


def converted(cells: Spool, decimal: str | None, store: Store) -> Spool:
    """The values of a column's cells, as `read_column` would read them at once. Raises `CellError`."""
    if decimal:
        with suppress(_WrongForm):
            return _in_form(cells, Form("number", decimal), store)
    examples = _distinct(cells)
    while True:
        form = read_column(pa.chunked_array([examples]), decimal)[0]
        try:
            return _in_form(cells, form, store)
        except _WrongForm as wrong:
            known = len(examples)
            examples = pc.unique(pa.concat_arrays([examples, wrong.cells]))
            if len(examples) == known:
                return _in_form(cells, Form("text"), store)


class _WrongForm(Exception):
    """A piece's cells don't fit the form that was tried."""

    def __init__(self, cells: pa.Array) -> None:
        self.cells = cells


def _in_form(cells: Spool, form: Form, store: Store) -> Spool:
    """The values of all the cells in this form. Raises `_WrongForm` with the first piece that doesn't fit."""
    values = Spool(store)
    for piece in cells:
        if (found := convert(pa.chunked_array([piece]), form)) is None:
            raise _WrongForm(piece)
        found = found.combine_chunks()
        values.append(pc.dictionary_encode(found) if form.kind == "text" else found)
    return values


def _distinct(cells: Spool) -> pa.Array:
    """The distinct cells from which a column's form is chosen."""
    found = pa.array([], pa.string())
    further = []
    for piece in cells:
        if len(found) < DISTINCT_CELLS:
            found = pc.unique(pa.concat_arrays([found, piece]))
        else:
            # A cell such as 1,234 fits any form of number, so no failed conversion would bring it up.
            own = pc.unique(piece)
            for part in (own, own.filter(pc.match_substring_regex(own, "[.,]"))):
                further.append(part.take(np.arange(0, len(part), 1 + len(part) // FEW_CELLS)))
    return pc.unique(pa.concat_arrays([found, *further]))
