"""Commands that fit a model and print effects in the data's own units."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from countfit.choices import Adjustment, Measure
from countfit.cli import parameters
from countfit.cli.job import Job
from countfit.cli.parameters import ModelCommand, one_of
from countfit.notes import Note

if TYPE_CHECKING:
    import pandas as pd

    from countfit.api.fit import Fit

# A code such as 007 is a level's name, and no number.
NUMBER = re.compile(r"[+-]?(?!0\d)(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def _values(context: click.Context, parameter: click.Parameter, settings: Sequence[str]) -> dict[str, list[Any]]:
    """The values that each --at gives, by column."""
    values: dict[str, list[Any]] = {}
    for name, equals, text in (setting.partition("=") for setting in settings):
        if not equals:
            raise click.BadParameter("Give a column and its value, as in --at COLUMN=VALUE.")
        text = text.strip()
        value = (int(text) if text.lstrip("+-").isdigit() else float(text)) if NUMBER.fullmatch(text) else text
        values.setdefault(name.strip(), []).append(value)
    return values


_at = click.option(
    "--at", metavar="COLUMN=VALUE", multiple=True, callback=_values, help="Hold a column at a value. May be repeated."
)
_per = click.option("--per", type=float, metavar="NUMBER", help="The units of exposure that rates are for.")
_among = click.option("--among", metavar="CONDITION", help="Average over only such rows. All rows are fitted.")


@click.command(cls=ModelCommand)
@parameters.data_and_output
@click.argument("formula")
@click.argument("by", metavar="[FACTOR]...", nargs=-1)
@_at
@_per
@click.option("--over", metavar="rows|FILE", help="Standardize to the data's rows, or to the population in a file.")
@_among
@parameters.level
def means(
    formula: str,
    by: Sequence[str],
    at: dict[str, list[Any]],
    per: float | None,
    over: str | None,
    among: str | None,
    level: float,
    **values: Any,
) -> None:
    """Give the mean or rate at each level of a factor.

    \b
    Examples:
      countfit means ships.csv "incidents ~ type + year" type --exposure service --per 1000
      countfit means ships.csv "incidents ~ type + year" type --exposure service --over rows
    """
    is_file = over not in (None, "rows")
    job = Job.of(values, reads=[str(over)] if is_file else [])
    fit = job.fit(formula, among=among)
    population = Path(str(over)) if is_file else over
    _write(fit.means(list(by), at=at, level=level, per=per, over=population, where=among), "level", job, fit)


@click.command(cls=ModelCommand)
@parameters.data_and_output
@click.argument("formula")
@click.argument("by", metavar="FACTOR...", nargs=-1, required=True)
@click.option("--reference", metavar="LEVEL", help="Compare each other level with this one.")
@click.option("--within", metavar="FACTOR", multiple=True, help="Compare at each of its levels. May be repeated.")
@_at
@click.option("--adjust", help=f"{one_of(Adjustment)}. Default: tukey, or dunnett with a reference.")
@parameters.level
def contrasts(
    formula: str,
    by: Sequence[str],
    reference: str | None,
    within: Sequence[str],
    at: dict[str, list[Any]],
    adjust: Adjustment | None,
    level: float,
    **values: Any,
) -> None:
    """Compare each pair of a factor's levels.

    \b
    Examples:
      countfit contrasts ships.csv "incidents ~ type + year" type --exposure service
      countfit contrasts ships.csv "incidents ~ type + year" type --exposure service --reference A
      countfit contrasts ships.csv "incidents ~ type * period" type --exposure service --within period
    """
    job = Job.of(values)
    fit = job.fit(formula)
    table = fit.contrasts(list(by), adjust, reference=reference, within=list(within), at=at, level=level)
    _write(table, "levels", job, fit)


@click.command(cls=ModelCommand)
@parameters.data_and_output
@click.argument("formula")
@click.argument("variable")
@click.option("--by", type=float, metavar="NUMBER", help="How much a number rises. Default: 1.")
@click.option("--times", type=float, metavar="NUMBER", help="What it is multiplied by instead, such as 1.1.")
@_at
@click.option("--measure", default="ratio", show_default=True, help=f"{one_of(Measure)}.")
@_per
@_among
@parameters.level
def ratio(formula: str, variable: str, among: str | None, **values: Any) -> None:
    """Give the ratio of means when a column changes.

    \b
    Examples:
      countfit ratio ships.csv "incidents ~ type + year" year --by 5 --exposure service
      countfit ratio ships.csv "incidents ~ type * year" type --at year=70 --exposure service
    """
    own = {name: values.pop(name) for name in ("by", "times", "at", "measure", "per", "level")}
    job = Job.of(values)
    fit = job.fit(formula, among=among)
    _write(fit.ratio(variable, where=among, **own), "change", job, fit)


@click.command(cls=ModelCommand)
@parameters.data_and_output
@click.argument("formula")
@click.argument("variables", metavar="[VARIABLE]...", nargs=-1)
@click.option("--by", metavar="COLUMN", multiple=True, help="Average within each of its values. May be repeated.")
@_per
@_among
@parameters.level
def effects(
    formula: str,
    variables: Sequence[str],
    by: Sequence[str],
    per: float | None,
    among: str | None,
    level: float,
    **values: Any,
) -> None:
    """Give each variable's average marginal effect.

    \b
    Example:
      countfit effects ships.csv "incidents ~ type + year" year --by period --exposure service
    """
    job = Job.of(values)
    fit = job.fit(formula, by, among)
    _write(fit.effects(list(variables) or None, list(by), among, level=level, per=per), "variable", job, fit)


def _write(table: "pd.DataFrame", label: str, job: Job, fit: "Fit") -> None:
    """Write a table of effects, with a note on what they are."""
    from countfit.cli.output import remarks_on, write_table

    command = click.get_current_context().command.name
    meaning = Note(str(command), f"Each estimate is the {table.columns.name}. {table.attrs['note']}")
    write_table(table, label, job, [meaning, *remarks_on(fit)])
