"""What fitting a mixed model adds to an ordinary fit: checks before it, and notes after it."""

from dataclasses import dataclass, fields, replace

import numpy as np

from countfit.arguments import require_whole
from countfit.design.memory import MemoryRows
from countfit.design.rows import Rows
from countfit.design.spec import Spec
from countfit.errors import DataError, OptionError, listing
from countfit.families import Family
from countfit.latent.random.ascent import TOO_FLAT_FOR_NODES, MixedOptimum
from countfit.latent.random.factoring import widest
from countfit.latent.random.modes import Grouped
from countfit.latent.random.quadrature import MOST_NODES, MOST_POINTS
from countfit.latent.random.scores import clusters_of_levels
from countfit.latent.random.screening import check_identified
from countfit.latent.random.solve import MixedSolver
from countfit.latent.random.structure import Structure
from countfit.model.estimate import FittedModel
from countfit.model.mixed.estimate import MixedEstimate
from countfit.model.options import Options
from countfit.notes import Note

DEFAULT_POINTS = 15
# Of the one block that holds all the rows, and of the effects' derivatives.
MOST_CELLS = 400_000_000


def check_mixed(spec: Spec, options: Options, family: Family) -> None:
    """Refuse a family or an option that has no meaning with random effects, before any rows are read."""
    if options.quadrature is not None and require_whole("quadrature", options.quadrature, 1) > MOST_POINTS:
        raise OptionError(f"quadrature={options.quadrature} is too many points; the limit is {MOST_POINTS}.")
    if not spec.random:
        return
    if family.quasi or family.free_scale or family.response == "category":
        reason = "has no likelihood to integrate" if family.quasi else "can't have random effects"
        raise OptionError(
            f"The {family.name} family {reason}. They go with the count families, such as poisson and negbin, and "
            "with binomial. Otherwise take out the random terms and use cluster= or absorb=."
        )
    if family.parts[0].bounded or family.link.has_units:
        raise OptionError(
            f"Under the {family.link.name} link, a normal random effect can give a mean that isn't valid. "
            f"Use the {family.links[0]} link."
        )
    refused = {
        "scale=": (options.scale is not None, "For overdispersion, use negbin."),
        'information="expected"': (options.information != "observed", "Its errors are from the observed information."),
        'method="fisher"': (options.method != "newton", "It is fitted by Newton's method."),
        "penalty=": (options.penalty is not None, "Separation is reported as an infinite estimate."),
        "cov=": (
            options.cov is not None and not options.clusters,
            "Its rows aren't independent; for robust errors, give the outermost grouping as cluster=.",
        ),
        "two cluster columns": (len(options.clusters) > 1, "Give the outermost grouping as cluster=."),
    }
    for option, (given, remedy) in refused.items():
        if given:
            raise OptionError(f"A model with random effects can't take {option}. {remedy}")


@dataclass(frozen=True)
class MixedSetup:
    quadrature: int | None

    def prepare(self, rows: Rows, family: Family) -> MixedSolver:
        if not isinstance(rows, MemoryRows):
            raise DataError("Random effects need the rows in memory. Read them with cf.read, and fit that table.")
        width = 40 + sum(layout.dense_size + layout.entries for layout in (*rows.design.layouts, *rows.design.random))
        _check_cells(rows.count * width, f"{rows.count:,} rows")
        block = rows.whole_block()
        structure = Structure.learn(rows.design, block)
        points = points_for(structure, self.quadrature)
        parameters = rows.design.size + len(structure.names) ** 2
        _check_cells(3 * structure.size * parameters, f"{structure.size:,} random effects")
        grouped = Grouped.of(structure, block)
        check_identified(grouped, family)
        for key in rows.design.spec.clusters:
            clusters_of_levels(grouped, key)
        may_switch = self.quadrature is None and points == 1 and len(structure.groupings) == 1
        return replace(MixedSolver.on(rows, family, grouped, points), may_switch=may_switch)


def points_for(structure: Structure, quadrature: int | None) -> int:
    columns = len(structure.names)
    if quadrature is None:
        return DEFAULT_POINTS if columns == 1 else 1
    if quadrature > 1 and len(structure.groupings) > 1:
        labels = listing(repr(grouping.label) for grouping in structure.groupings)
        raise OptionError(f"Quadrature takes one grouping factor, and this model has {labels}. Use quadrature=1.")
    if int(quadrature) ** columns > MOST_NODES:
        raise OptionError(
            f"quadrature={quadrature} over {columns} random columns is {int(quadrature) ** columns:,} nodes; the "
            f"limit is {MOST_NODES:,}. Use at most quadrature={int(MOST_NODES ** (1 / columns))}."
        )
    return int(quadrature)


def as_mixed(fitted: FittedModel) -> MixedEstimate:
    """`fitted` came from a `MixedSolver`."""
    solver = fitted.trained.solver
    optimum = fitted.trained.optimum
    assert isinstance(solver, MixedSolver)
    assert isinstance(optimum, MixedOptimum)
    shared = {field.name: getattr(fitted, field.name) for field in fields(FittedModel)}
    shared["training"] = replace(fitted.trained, solver=replace(solver, points=optimum.points, may_switch=False))
    estimate = MixedEstimate(**shared, effects=optimum.effects, points=optimum.points)
    switched = [_switch_note(optimum.points)] * (optimum.points != solver.points)
    return replace(estimate, notes=(*estimate.notes, *switched, *_notes(estimate)))


def _switch_note(points: int) -> Note:
    return Note(
        "approximation",
        f"This fit uses {points}-point adaptive quadrature, because Laplace's approximation, the default, has no "
        "maximum here: a group with only zeros is explained as well by a low effect as by structural zeros.",
    )


def _notes(estimate: MixedEstimate) -> list[Note]:
    structure = estimate.structure
    root = estimate.effects.root
    notes = []
    if vanished := [name for name, row in zip(structure.names, root, strict=True) if not row.any()]:
        message = (
            f"The variance of {listing(vanished)} is 0: the groups differ no more than chance would make them. "
            "The other estimates are those of the model without it."
        )
        notes.append(Note("boundary", message))
    for cluster in structure.clusters:
        if 0 < np.count_nonzero(root[cluster, cluster].any(axis=0)) < cluster.stop - cluster.start:
            names = structure.names[cluster]
            finding = (
                f"The correlation of {names[0]} and {names[1]} is {estimate.correlations[cluster, cluster][0, 1]:+.0f}"
                if len(names) == 2
                else f"The covariance of {listing(names)} is singular"
            )
            message = f"{finding}: the data support fewer random effects than that. Take out a slope, or use ||."
            notes.append(Note("boundary", message))
    if (
        estimate.points == 1
        and estimate.family.starting_models()
        and widest(estimate.effects.factor, structure) > TOO_FLAT_FOR_NODES
    ):
        message = (
            "A group with only zeros is explained about as well by a low effect as by structural zeros, which "
            "Laplace's approximation handles poorly. Check the fit with more quadrature points or a hurdle family."
        )
        notes.append(Note("approximation", message))
    return notes


def _check_cells(cells: int, cause: str) -> None:
    if cells > MOST_CELLS:
        raise DataError(
            f"With {cause}, this mixed model needs about {8 * cells / 1e9:.1f} GB of memory; the limit is "
            f"{8 * MOST_CELLS / 1e9:.1f} GB. Use fewer terms or a sample of the groups, or cluster= in its place."
        )
