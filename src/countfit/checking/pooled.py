"""Goodness of fit of the model refitted to collapsed data: a row for each bin, at the bin's means."""

from dataclasses import replace

import numpy as np
import pandas as pd

from countfit.checking.bins import Bins
from countfit.checking.collapsed import collapsed_verdict
from countfit.checking.gof import goodness_of_fit
from countfit.checking.reference import Reference
from countfit.checking.tails import Tails
from countfit.checking.verdict import Check
from countfit.data.columns import Factor, as_numbers, from_numbers
from countfit.data.inputs import as_table
from countfit.design.memory import MemoryRows
from countfit.design.prepare import new_rows
from countfit.design.rows import Block
from countfit.errors import OptionError
from countfit.families import Outcome
from countfit.families.outcome import product
from countfit.families.totals import as_totals, is_mean_only
from countfit.model.estimate import Estimate
from countfit.model.predict import mean_of
from countfit.model.statistics import pearson_residuals
from countfit.numerics.types import Array


def pooled_fit(estimate: Estimate, bins: Bins, reference: Reference) -> Check:
    """The model's factors have no mean, so they divide the bins."""
    family = estimate.family
    if not is_mean_only(family) or estimate.has_latent_effects:
        raise OptionError(
            "refit=True needs totals that stay in the family: a Poisson or binomial fit without random "
            "or absorbed effects. Leave it out, to sum the fit's own values."
        )
    rows = estimate.rows.in_memory("refit=True")
    cells, means, index = _cell_means(estimate, rows, bins)
    design, spec = estimate.design, estimate.design.spec
    offset = {name: node for name, node in spec.inputs.items() if name == "offset"}
    pooled = new_rows(design, spec.for_prediction(offset), as_table(means))
    obs = as_totals(family, rows.outcome())

    def summed(values: Array | None) -> Array:
        return np.bincount(cells, product(values, obs.copies))

    events = summed(product(obs.y, obs.trials))
    if family.response == "proportion":
        outcome = Outcome(events / summed(obs.trials), trials=summed(obs.trials))
    elif family.link.multiplies:
        # An offset acts as an exposure here, and so must be summed as one, and not averaged.
        exposure = summed(product(np.exp(rows.collect(_offset)), obs.exposure))
        outcome = Outcome(events, exposure / np.exp(pooled.collect(_offset)))
    else:
        outcome = Outcome(events, summed(obs.exposure))
    refit = estimate.refitted(pooled.with_outcome(outcome))
    refit = replace(refit, nobs=len(means), options=replace(estimate.options, scale=estimate.scale))
    fitted = refit.collect(lambda block, eta: mean_of(refit, block.outcome, eta))
    residuals = refit.collect(lambda block, eta: pearson_residuals(family, block.outcome, eta)) / np.sqrt(refit.scale)
    table = pd.DataFrame({"rows": summed(None).astype(np.int64)}, index)
    for name in [name for name in means if name not in index.names[1:] and name != "bin="]:
        table[f"mean {name}"] = means[name].to_numpy()
    table = table.assign(observed=events, fitted=product(fitted, outcome.trials), residual=residuals)
    check = goodness_of_fit(refit, reference)
    tails = {str(name): Tails(p, np.nan, "") for name, p in check["p_value"].items()}
    return Check.of(check, collapsed_verdict(tails, table), table)


def _cell_means(estimate: Estimate, rows: MemoryRows, bins: Bins) -> tuple[Array, pd.DataFrame, pd.Index]:
    """Each row's cell; and by cell, the columns that the predictors are made from, and a label."""
    design, spec = estimate.design, estimate.design.spec
    source = rows.used_table()
    nodes = [*spec.variables.values(), *spec.offset_nodes]
    names = [name for name in dict.fromkeys(name for node in nodes for name in node.names) if name in source]
    coded = {name for key, node in spec.variables.items() if design.variables[key].levels for name in node.names}
    factors = [name for name in names if name in coded or isinstance(source[name], Factor)]
    keys = source.to_pandas(factors).reset_index(drop=True)
    keys.insert(0, "bin=", estimate.collect(bins.codes, rows))
    groups = keys.groupby(list(keys), observed=True)
    cells, means = groups.ngroup().to_numpy(), groups.size().index.to_frame(index=False)
    labels = [bins.labels[means["bin="]], *(means[name] for name in factors)]
    index = pd.MultiIndex.from_arrays(labels) if factors else pd.Index(labels[0])
    freq = rows.outcome().copies
    for name in [name for name in names if name not in factors]:
        column = np.asarray(source[name])
        numbers = np.bincount(cells, as_numbers(column) * freq) / np.bincount(cells, freq)
        means[name] = from_numbers(numbers, column.dtype.kind)
    return cells, means, index


def _offset(block: Block) -> Array:
    return np.zeros(len(block)) if block.offsets[0] is None else block.offsets[0]
