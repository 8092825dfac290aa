"""The rows that every candidate can use."""

from dataclasses import replace
from typing import Any

import numpy as np

from countfit.analysis.candidates import one_part
from countfit.data.columns import missing_mask
from countfit.data.table import Table
from countfit.errors import counted, listing
from countfit.formula.functions import CONSTANTS
from countfit.formula.syntax import quoted
from countfit.model.options import INPUTS, Options
from countfit.model.specify import wanted_names


def common_rows(formula: str, source: Table, options: Options) -> tuple[Table, Options, tuple[str, ...]]:
    """The data and options without the rows that only some candidates could use, and a remark if there are any.

    Likelihoods are comparable only on the same rows.
    """
    shared = wanted_names(one_part(formula), replace(options, dispersion=None))
    own = [name for name in wanted_names(formula, options) if name not in shared]
    source.require(name for name in own if name not in CONSTANTS)
    masks = {name: mask for name in own if name in source and (mask := missing_mask(source[name])).any()}
    if not masks:
        return source, options, ()
    kept = np.flatnonzero(~np.any(list(masks.values()), axis=0))
    if options.is_survey or options.subset is not None:
        # The rows stay in the data, where a survey's design and a subset's condition need them.
        conditions = [f"!is.na({quoted(name)})" for name in masks]
        subset = " & ".join(conditions if options.subset is None else [f"({options.subset})", *conditions])
        return source, replace(options, subset=subset), (f"Every model leaves out rows that lack {listing(masks)}.",)

    def at_kept(name: str, values: Any) -> Any:
        if values is None or isinstance(values, str):
            return values
        column = source.with_array(name, values)[name][kept]
        return column if isinstance(column, np.ndarray) else column.to_pandas()

    changes = {name: at_kept(name, getattr(options, name)) for name in (*INPUTS, "time")}
    changes["cluster"] = [at_kept(name, values) for name, values in options.clusters.items()] or None
    remark = f"Every model leaves out {counted(source.length - len(kept), 'row')} with no value of {listing(masks)}."
    return source.take(kept), replace(options, **changes), (remark,)
