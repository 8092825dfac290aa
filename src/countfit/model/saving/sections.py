"""A `FittedModel` as the sections of a model file, and back."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

import numpy as np

from countfit.entries import Entry, read_symmetric
from countfit.errors import DataError, FormulaError, OptionError, listing
from countfit.families import Family
from countfit.latent.kinds import KINDS, fitter_of, kind_of
from countfit.model.covariance import covariance_for
from countfit.model.fitted import FittedModel
from countfit.model.level_totals import level_totals
from countfit.model.saving.corrections import read_corrections, read_limit, read_notes, read_spread, write_corrections
from countfit.model.saving.levels import read_level_totals, write_level_totals
from countfit.model.saving.settings import check_own_family, read_settings, write_settings
from countfit.model.saving.shrinkage import read_shrinkage, write_shrinkage
from countfit.model.saving.smooths import read_smoothing, write_smooths
from countfit.model.saving.solution import read_solution, write_solution
from countfit.model.saving.variables import read_design, write_variables
from countfit.notes import Note

# A stated standard error may differ from the solution's by this share.
STATED_ERROR = 1e-4
# A stated estimate may differ from the solution's by this share of its error, and by the least slack, for rounding.
STATED_SLACK = 1e-6
LEAST_STATED_SLACK = 1e-12

SECTIONS = {"formula", "family", "options", "coefficients", "statistics", "notes", "columns", "response_levels"}
SECTIONS |= {"level_totals"}
SECTIONS |= {"types", "variables", "groups", "transforms", "centres", "solution", "corrections", "shrinkage"}
SECTIONS |= {"smooths", *(kind.section for kind in KINDS)}
# What a fit would compute from its rows.
SUMS = ("loglik", "deviance", "null_deviance", "pearson_chi2", "scale")


def write_sections(estimate: FittedModel, notes: Sequence[Note]) -> dict[str, Any]:
    rows = zip(estimate.names, estimate.coefficients, estimate.errors, strict=True)
    statistics = {"rows": estimate.rows.count, "nobs": estimate.nobs, "iterations": estimate.iterations}
    statistics |= {name: getattr(estimate, name) for name in SUMS}
    if estimate.family.support in ("counts", "trials"):
        statistics["largest_count"] = estimate.largest_count
    sections = {
        "formula": estimate.formula,
        **write_settings(estimate),
        "coefficients": [{"name": name, "estimate": value, "std_error": error} for name, value, error in rows],
        "statistics": statistics,
        "notes": [asdict(note) for note in notes],
        **write_variables(estimate),
        "solution": write_solution(estimate),
    }
    if totals := level_totals(estimate):
        sections["level_totals"] = write_level_totals(totals)
    if corrections := write_corrections(estimate):
        sections["corrections"] = corrections
    if estimate.shrinkage is not None:
        sections["shrinkage"] = write_shrinkage(estimate.shrinkage)
    if estimate.design.smooths:
        sections["smooths"] = write_smooths(estimate)
    if estimate.latent:
        sections[estimate.latent.section] = estimate.latent.write(estimate)
    return sections


@contextmanager
def reading(root: Entry, runs_users_code: bool = False) -> Iterator[None]:
    """Turn any fault that is met in a file into an error that names the file."""
    try:
        yield
    except (FormulaError, OptionError, DataError) as error:
        if root.file in str(error):
            raise
        raise type(error)(f"The model in {root.file} can't be used. {error}") from None
    except (ValueError, TypeError, LookupError, ArithmeticError) as error:
        if runs_users_code:
            raise
        raise root.damaged(f"its parts don't fit together ({error})") from error


def refuse_unknown(root: Entry, sections: set[str]) -> None:
    if unknown := sorted(root.fields().keys() - sections):
        raise DataError(
            f"{root.file} has parts that this countfit doesn't know ({listing(unknown)}). Upgrade countfit."
        )


def read_sections(root: Entry, own: Family | type[Family] | None) -> FittedModel:
    """An estimate without rows. `own` is the user's family, if the fit had one."""
    with reading(root, own is not None):
        return _read_model(root, own)


def _read_model(root: Entry, own: Family | type[Family] | None) -> FittedModel:
    refuse_unknown(root, SECTIONS)
    options, family = read_settings(root, own)
    design, family = read_design(root, options, family)
    check_own_family(root, family)
    statistics = root["statistics"]
    likelihood, free, aliased, aliases = read_solution(root["solution"], design, family)
    own_kind = kind_of(design.spec)
    for kind in KINDS:
        if (kind is own_kind) != bool(root[kind.section]):
            raise root[kind.section].damaged("is missing" if kind is own_kind else "doesn't belong to this model")
    likelihood, latent, of_latent = fitter_of(design.spec).read(root[own_kind.section], likelihood, aliases)
    known: dict[str, Any] = {
        name: statistics[name].number() if statistics[name] or name == "scale" else None for name in SUMS
    }
    known["joint_covariance"] = read_symmetric(root["solution"]["covariance"], len(free))
    if family.support in ("counts", "trials"):
        known["largest_count"] = statistics["largest_count"].whole(0, 10**309)
    known |= of_latent
    if root["level_totals"]:
        known["level_totals"] = read_level_totals(root["level_totals"], likelihood.subspace.design)
    if design.smooths:
        known |= read_smoothing(root["smooths"], design, family)
    if options.settings.penalty.shrinks:
        known["shrinkage"] = read_shrinkage(root["shrinkage"], design.size)
    if root["corrections"]:
        covariance = known["joint_covariance"]
        known["uncertainty"] = read_corrections(root["corrections"], covariance, design.size, len(latent.deviations))
        known["extra_spread"] = read_spread(root["corrections"]["spread"])
        known["limit_correction"] = read_limit(root["corrections"]["limit"], design, family)
    estimate = FittedModel(
        formula=root["formula"].text(),
        options=options,
        requested=covariance_for(options, design.spec),
        likelihood=likelihood,
        free=free,
        aliased=aliased,
        aliases=aliases,
        nobs=statistics["nobs"].whole(1),
        iterations=statistics["iterations"].whole(),
        notes=read_notes(root["notes"]),
        training=None,
        latent=latent,
        known=known,
    )
    _check_coefficients(root["coefficients"], estimate)
    return estimate


@np.errstate(all="ignore")
def _check_coefficients(entry: Entry, estimate: FittedModel) -> None:
    """The file states what its other parts must give, so no release can read it as another model."""
    stated = list(entry)
    if [each["name"].text() for each in stated] != estimate.names:
        raise entry.damaged("are not those of the formula")
    values = [[each[name].number() for each in stated] for name in ("estimate", "std_error")]
    # An intercept may be the small difference of large terms, whose rounding depends on the machine.
    slack = np.where(np.isfinite(estimate.errors), STATED_SLACK * estimate.errors, 0.0) + LEAST_STATED_SLACK
    if not np.isclose(values, [estimate.coefficients, estimate.errors], STATED_ERROR, slack, equal_nan=True).all():
        raise entry.damaged("don't agree with the solution")
