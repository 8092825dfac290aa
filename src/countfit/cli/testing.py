"""Commands that fit a model and print one table about it."""

from collections.abc import Sequence
from typing import Any, Literal, get_args

import click

from countfit.choices import Alternative, FamilyName, TestMethod
from countfit.cli import parameters
from countfit.cli.job import Job
from countfit.cli.parameters import ModelCommand, one_of
from countfit.errors import OptionError
from countfit.notes import Note

# --method is the fit's own, for Newton's method or Fisher scoring.
_kind_of_test = click.option("--test", "kind", type=click.Choice(get_args(TestMethod)), help="The kind of test.")


@click.command(cls=ModelCommand)
@parameters.data_and_output
@click.argument("formula")
@click.argument("hypotheses", metavar="HYPOTHESIS...", nargs=-1, required=True)
@_kind_of_test
@click.option("--alternative", default="two-sided", show_default=True, help=f"{one_of(Alternative)}.")
def test(
    formula: str, hypotheses: Sequence[str], kind: TestMethod | None, alternative: Alternative, **values: Any
) -> None:
    """Test equations in the coefficients, or whole terms.

    Each HYPOTHESIS gets a test of its own, by default Wald's. Commas join equations into one joint test.

    \b
    Examples:
      countfit test ships.csv "incidents ~ type + year" "year = 0.05" type --exposure service
      countfit test ships.csv "incidents ~ type" "type[T.B] = type[T.C]" --test lr
    """
    job = Job.of(values)

    import pandas as pd

    from countfit.cli.output import remarks_on, write_table

    fit = job.fit(formula)
    tests = [fit.test(hypothesis, kind or "wald", alternative) for hypothesis in hypotheses]
    columns = ["distribution", "statistic", "df", "df_resid", "p_value"]
    table = pd.DataFrame([[getattr(each, name) for name in columns] for each in tests], list(hypotheses), columns)
    remarks = [Note("test", f"{each.title}: {each.note}") for each in tests if each.note]
    table = table.drop(columns="df_resid") if table["df_resid"].isna().all() else table
    write_table(table, "hypothesis", job, [*remarks, *remarks_on(fit)])


@click.command(cls=ModelCommand)
@parameters.data_and_output
@click.argument("formula")
@click.option("--type", "order", default=2, show_default=True, help="1 (sequential), 2 or 3.")
@_kind_of_test
def anova(formula: str, order: Literal[1, 2, 3], kind: TestMethod | None, **values: Any) -> None:
    """Test every term.

    The default test is lr, or wald with --cov or --cluster.

    \b
    Example:
      countfit anova ships.csv "incidents ~ type + factor(year)" --exposure service --type 3
    """
    job = Job.of(values)

    from countfit.cli.output import remarks_on, write_table

    fit = job.fit(formula)
    write_table(fit.anova(order, kind), "term", job, remarks_on(fit))


@click.command(cls=ModelCommand)
@parameters.data_and_output
@click.argument("formulas", metavar="FORMULA...", nargs=-1, required=True)
@parameters.families
def compare(formulas: Sequence[str], families: Sequence[FamilyName | None], **values: Any) -> None:
    """Compare models by AIC, BIC and tests.

    Give several formulas, several families, or as many of each. A model is tested against the one before it, where
    it nests that.

    \b
    Examples:
      countfit compare ships.csv "incidents ~ type" "incidents ~ type + year" --exposure service
      countfit compare ships.csv "incidents ~ type" --family poisson --family negbin
    """
    job = Job.of(values)
    if max(len(formulas), len(families)) < 2:
        raise OptionError("Give several formulas, or --family several times, or the same number of each.")

    from countfit.api.comparing import compare
    from countfit.cli.output import remarks_on, write_table

    fits = job.fits(formulas, families)
    table = compare(fits)
    found = zip(table.index, fits, strict=True)
    notes = [Note(note.code, f"{name}: {note.message}") for name, each in found for note in remarks_on(each)]
    write_table(table, "model", job, notes)


@click.command(cls=ModelCommand)
@parameters.data_and_output
@click.argument("formula")
def check(formula: str, **values: Any) -> None:
    """Test the fit, the dispersion, the zeros, the mean and independence.

    \b
    Example:
      countfit check ships.csv "incidents ~ type + factor(year)" --exposure service
    """
    job = Job.of(values)

    import pandas as pd

    from countfit.cli.output import remarks_on, write_table

    fit = job.fit(formula)
    tables = {}
    notes = []
    for name in ("gof", "overdispersion", "zero_inflation", "specification", "independence"):
        try:
            found = getattr(fit, name)()
            # As text, a simulated p-value that is only an upper bound is marked as one.
            tables[name] = found.for_printing() if job.form == "text" else found
            notes.append(Note(name, found.verdict))
        except OptionError as error:
            notes.append(Note("skipped", str(error)))
    if not tables:
        raise OptionError(f"None of the checks applies. {notes[0].message}")
    table = pd.concat(tables, names=["check", "test"]).reindex(columns=["statistic", "df", "p_value", "method"])
    write_table(table, "test", job, [*notes, *(note for note in remarks_on(fit) if note.code not in tables)])
