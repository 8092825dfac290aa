"""Several fits as the columns of one table, as journals print them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from countfit.arguments import is_between, require_whole
from countfit.design.rows import Block
from countfit.effects.variables import Names, name_list
from countfit.errors import OptionError, require_choice, suggestion
from countfit.families.outcome import TYPED_ROUNDING
from countfit.inference.coefficients import coefficient_columns
from countfit.inference.labels import differing_references
from countfit.model.covariance.sandwich import cluster_counts
from countfit.model.exposure import Exposure
from countfit.model.fitted import FittedModel
from countfit.model.smooths.table import smooth_rows
from countfit.model.specify import argument_column
from countfit.numerals import digits_to_part, fixed, number, p_text
from countfit.report.methods import allowed_for
from countfit.report.publication import Cell, PublicationTable, Row

USUAL_STAR_LEVELS = (0.05, 0.01, 0.001)
BELOW = {
    "se": "Standard errors in parentheses",
    "ci": "{level:.10g}% intervals in brackets",
    "p": "P-values in parentheses",
}


def side_by_side(
    estimates: Sequence[FittedModel],
    names: Sequence[str],
    exp: bool,
    show: str,
    level: float,
    digits: int,
    stars: bool | Sequence[float],
    labels: Mapping[str, str],
    keep: Names = None,
) -> PublicationTable:
    """The table with a column for each fit. `cf.side_by_side` describes the arguments."""
    require_choice("show", show, BELOW)
    digits = require_whole("digits", digits, 1)
    star_levels = _star_levels(stars)
    columns = [dict(_coefficients(estimate, exp, show, level, digits, star_levels)) for estimate in estimates]
    # Each part's coefficients stay together, whichever fit has them first.
    keys = list(dict.fromkeys(key for column in columns for key in column))
    parts = list(dict.fromkeys(prefix for prefix, _ in keys))
    keys.sort(key=lambda key: parts.index(key[0]))
    known = [name for _, name in keys]
    for name in (name for name in labels if name not in known):
        raise OptionError(f"labels= renames {name!r}, which no fit has. {suggestion(str(name), known)}")
    shown = keys if keep is None else _kept(keys, estimates, name_list(keep))
    body = []
    for key in shown:
        above, below = zip(*(column.get(key, (Cell(), Cell())) for column in columns), strict=True)
        body += [Row(str(labels.get(key[1], key[1])), above), Row("", below)]
    notes = [f"{BELOW[show].format(level=100 * level)}.", *_notes(estimates, names, exp)]
    if len(shown) < len(keys):
        notes.append("Other coefficients are not shown.")
    if star_levels:
        notes.append(", ".join(f"{'*' * count} p < {limit:g}" for count, limit in enumerate(star_levels, 1)) + ".")
    return PublicationTable(tuple(names), tuple(body), tuple(_statistics(estimates, digits)), " ".join(notes))


def _kept(keys: list[tuple[str, str]], estimates: Sequence[FittedModel], wanted: list[str]) -> list[tuple[str, str]]:
    """The keys of the coefficients that keep= names, itself or by its term: part by part, in the user's order."""
    if not wanted:
        raise OptionError("keep= names no coefficient. Leave it out to show them all.")
    members = {name: {name} for _, name in keys}
    for estimate in estimates:
        for layout, span in zip(estimate.design.layouts, estimate.design.spans, strict=True):
            for piece, own in zip(layout.pieces, layout.spans, strict=True):
                members.setdefault(piece.term.label, set()).update(estimate.names[span][own])
    for name in (name for name in wanted if name not in members):
        raise OptionError(f"keep= names {name!r}, which no fit has. {suggestion(str(name), members)}")
    kept = dict.fromkeys(key for name in wanted for key in keys if key[1] in members[name])
    parts = [prefix for prefix, _ in keys]
    return sorted(kept, key=lambda key: parts.index(key[0]))


def _star_levels(stars: Any) -> list[float]:
    """The p-values below which an estimate gets one star, two, and so on."""
    if stars is None or (np.isscalar(stars) and stars in (True, False)):
        return list(USUAL_STAR_LEVELS) if stars else []
    levels = list(stars) if isinstance(stars, list | tuple | set | np.ndarray) else [stars]
    if not all(is_between(level, 0, 1) for level in levels) or len(set(levels)) < len(levels):
        raise OptionError(
            f"stars must be True, False, or different levels between 0 and 1, as in stars=(0.1, 0.05, 0.01), "
            f"not {stars!r}."
        )
    return sorted(map(float, levels), reverse=True)


def _coefficients(
    estimate: FittedModel, exp: bool, show: str, level: float, digits: int, star_levels: Sequence[float]
) -> Iterator[tuple[tuple[str, str], tuple[Cell, Cell]]]:
    """Each coefficient's key, which is its part's prefix and its name, with its upper and its lower cell."""
    for part, span in zip(estimate.family.parts, estimate.design.spans, strict=True):
        if span.start < span.stop and span.start in estimate.constants:
            continue
        positions = span.start + np.flatnonzero(~estimate.design.in_smooths[span])
        names = [estimate.names[j] for j in positions.tolist()]
        as_ratio = exp and part.ratio is not None
        table = coefficient_columns(estimate, positions, level, exp=as_ratio)
        for name, (value, error, _, p, low, high) in zip(names, table.T, strict=True):
            own = digits_to_part(low, high, digits) if as_ratio else digits
            below = {
                "se": f"({number(error, digits)})",
                "ci": f"[{number(low, own)}, {number(high, own)}]",
                "p": f"({p_text(p)})",
            }
            above = Cell(number(value, own), sum(bool(p < limit) for limit in star_levels), is_number=True)
            has_below = np.isfinite(error) or (show != "se" and not np.isnan(p))
            yield (part.prefix, name), (above, Cell(below[show], is_number=True) if has_below else Cell())
    for label, row in smooth_rows(estimate).items():
        above = Cell(f"edf {fixed(row.edf, 1)}", sum(bool(row.p_value < limit) for limit in star_levels))
        yield ("smooths", label), (above, Cell(f"({p_text(row.p_value)})", is_number=True) if show == "p" else Cell())


def _statistics(estimates: Sequence[FittedModel], digits: int) -> Iterator[Row]:
    """The rows below the coefficients. A row that no fit has a value for is left out."""
    words: dict[str, Callable[[FittedModel], str | None]] = {
        "Family": lambda e: e.family.full_name,
        "Link": lambda e: e.family.link.name,
        "Exposure": _exposure,
        "GEE correlation": lambda e: working.in_words() if (working := e.latent.working_variance) else None,
        **{f"Absorbed: {name}": partial(_is_absorbed, name) for estimate in estimates for name in _absorbed(estimate)},
    }
    numbers: dict[str, Callable[[FittedModel], str | None]] = {
        **{name: partial(_parameter, name, digits) for estimate in estimates for name in _parameters(estimate)},
        "Scale": lambda e: number(e.scale, digits) if e.has_scale else None,
        "Observations": lambda e: f"{e.nobs:,}",
        "Events": _events,
        **{
            f"Clusters: {name}": partial(_cluster_count, name) for estimate in estimates for name in _clusters(estimate)
        },
        "Log-likelihood": lambda e: None if e.loglik is None else fixed(e.loglik, 1),
        "AIC": lambda e: None if e.aic is None else fixed(e.aic, 1),
        "BIC": lambda e: None if e.bic is None else fixed(e.bic, 1),
        "QIC": lambda e: None if (qic := e.latent.qic(e)) is None else fixed(qic, 1),
    }
    for label, read in [*words.items(), *numbers.items()]:
        if any(texts := [read(estimate) for estimate in estimates]):
            yield Row(label, tuple(Cell(text or "", is_number=label in numbers) for text in texts))


def _absorbed(estimate: FittedModel) -> list[str]:
    return [node.label for node in estimate.design.spec.absorbed]


def _is_absorbed(name: str, estimate: FittedModel) -> str:
    return "Yes" if name in _absorbed(estimate) else "No"


def _clusters(estimate: FittedModel) -> dict[str, int]:
    """The number of clusters in each grouping that the errors are clustered by."""
    design = estimate.design
    keys = [key for key in design.spec.clusters if key in design.groups]
    # A survey's clusters are told apart by their strata too, so no one column names them.
    labels = ["PSUs" if design.spec.strata else design.groups[key].label for key in keys]
    return dict(zip(labels, cluster_counts(design, keys), strict=True))


def _cluster_count(name: str, estimate: FittedModel) -> str | None:
    count = _clusters(estimate).get(name)
    return f"{count:,}" if count else None


def _events(estimate: FittedModel) -> str | None:
    """The total of the counts or successes in the sample; None unless the fit has its rows, with exact whole counts."""
    spec = estimate.design.spec
    if estimate.training is None or estimate.family.support not in ("counts", "trials"):
        return None
    if spec.response is not None and spec.response.is_call("between"):
        return None
    total = estimate.rows.fold(partial(_events_in_block, "sampling_weights" in spec.inputs))
    return None if np.isnan(total) else f"{total:,.0f}"


def _events_in_block(is_survey: bool, block: Block) -> float:
    obs = block.outcome
    counts = obs.y * obs.size
    if not np.allclose(counts, np.rint(counts), rtol=0, atol=TYPED_ROUNDING):
        return np.nan
    # A survey's weights are held as frequencies, but each of its rows was observed once.
    return float(np.rint(counts).sum() if is_survey else np.rint(counts) @ obs.copies)


def _exposure(estimate: FittedModel) -> str | None:
    """The name of the fit's exposure, whether it was given as `exposure=` or as an offset; None without one."""
    exposure = Exposure.of(estimate.design, estimate.family)
    if not exposure:
        return None
    return "as given" if exposure.names == [argument_column("exposure")] else exposure.label


def _parameter(name: str, digits: int, estimate: FittedModel) -> str | None:
    value = _parameters(estimate).get(name)
    return None if value is None else number(value, digits)


def _parameters(estimate: FittedModel) -> dict[str, float]:
    """The fit's parameters other than coefficients, such as alpha and the random effects' deviations and rho."""
    found = {name: value for name, (value, _) in estimate.parameters.items()}
    return found | (estimate.random_table(0.95)["estimate"].to_dict() if estimate.latent.groupings else {})


def _notes(estimates: Sequence[FittedModel], names: Sequence[str], exp: bool) -> Iterator[str]:
    """The sentences that say what the estimates are, if ratios, and what was done to the errors and estimates."""
    if exp:
        yield from _by_fit("Estimates are {}", [_ratios(estimate) for estimate in estimates], names)
    errors = [estimate.estimator.in_words() for estimate in estimates]
    if any(estimate.is_robust for estimate in estimates):
        yield from _by_fit("Errors are {}", errors, names)
    corrections = [allowed_for(estimate) for estimate in estimates]
    yield from _by_fit("Corrected for {}", corrections, names)
    yield from _by_fit("The reference is {}", differing_references(estimates), names)


def _ratios(estimate: FittedModel) -> str:
    """A phrase for what exp(coefficient) is in each part of the model, such as "rate ratios"."""
    shown = zip(estimate.family.parts, estimate.design.spans, strict=True)
    kinds: dict[str, str] = {}
    for part in (part for part, span in shown if span.start not in estimate.constants or span.start == span.stop):
        kind = part.ratio.replace("ratio", "ratios") if part.ratio else "coefficients"
        kinds.setdefault(part.role, kind if part.role == "mean" else f"{kind} in the {part.role} part")
    return ", and ".join(kinds.values())


def _by_fit(pattern: str, texts: Sequence[str], names: Sequence[str]) -> Iterator[str]:
    """One sentence for each different text, which names its fits unless it holds for all."""
    for text in filter(None, dict.fromkeys(texts)):
        own = [name for name, other in zip(names, texts, strict=True) if other == text]
        sentence = pattern.format(text)
        yield f"{sentence}." if len(own) == len(names) else f"In {', '.join(own)}, {sentence[0].lower()}{sentence[1:]}."
