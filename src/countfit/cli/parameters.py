"""The arguments and options that commands share."""

from collections.abc import Callable
from dataclasses import Field, fields
from typing import Any, get_args

import click

HELP = {
    "link": "log, identity, sqrt, inverse, logit, probit, cloglog or cauchit.",
    "zero_link": "The link of the zero part.",
    "exposure": "A column of times or sizes, which multiply the mean.",
    "offset": 'A column or an expression such as "log(t)", added to the linear predictor.',
    "weights": "A column of prior weights.",
    "freq": "A column with the number of times that each row occurs.",
    "scale": "pearson, deviance or a number, which multiplies the variances.",
    "theta": "Hold the negative binomial's theta at this value.",
    "dispersion": 'A formula for log(theta), such as "~ site".',
    "information": "observed, or expected as in R's glm.",
    "method": "newton or fisher.",
    "cov": "Robust standard errors: HC0, HC1, HC2 or HC3.",
    "cluster": "A column of clusters, for robust standard errors. Repeat it for two.",
    "penalty": "firth, for estimates that stay finite under separation.",
    "absorb": "A column fitted as fixed effects and left out of the tables. May be repeated.",
    "quadrature": "Adaptive Gauss-Hermite points in a mixed model; 1 is Laplace.",
}
SCHEDULER = "Fit on the workers of this Dask scheduler, as in tcp://10.0.0.1:8786."
REPEATABLE = ("cluster", "absorb")


class ModelCommand(click.Command):
    """Takes an option for each of `cf.fit`'s, except those that it declares itself."""

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        from countfit.model.options import Options

        declared = {flag for parameter in self.params for flag in parameter.opts}
        self.params += [option for option in map(_fit_option, fields(Options)) if option.opts[0] not in declared]
        if "--scheduler" not in declared:
            self.params.append(click.Option(["--scheduler"], metavar="ADDRESS", help=SCHEDULER))
        return super().get_params(ctx)


def given_options(values: dict[str, Any]) -> dict[str, Any]:
    """The options of a `ModelCommand` that were typed, as `cf.fit` takes them."""
    typed = {name: value for name, value in values.items() if value not in (None, ())}
    return {
        name: (value[0] if len(value) == 1 else list(value)) if isinstance(value, tuple) else value
        for name, value in typed.items()
    }


def _fit_option(field: Field[Any]) -> click.Option:
    from countfit.families import FAMILIES

    kinds = get_args(field.type) or (field.type,)
    number = float if float in kinds else int if int in kinds else None
    text = ", ".join(FAMILIES) + "." if field.name == "family" else HELP.get(field.name, "As in cf.fit.")
    return click.Option(
        ["--" + field.name.replace("_", "-")],
        type=str if number is None else _number_or_word if str in kinds else number,
        metavar="NUMBER" if number and str not in kinds else "TEXT",
        multiple=field.name in REPEATABLE,
        help=text + (f" Default: {field.default}." if field.default else ""),
    )


def _number_or_word(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def _together(*decorators: Callable[..., Any]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    def decorate(function: Callable[..., None]) -> Callable[..., None]:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


level = click.option("--level", default=0.95, show_default=True, help="Of the confidence intervals.")
# `Job.of` takes these from the values that a command is called with.
data_and_output = _together(
    click.argument("data"),
    click.option("--where", metavar="CONDITION", help="Use only such rows: \"year >= 70 & type != 'E'\"."),
    click.option("--sheet", metavar="NAME", help="A workbook's sheet, by its name."),
    click.option("--encoding", metavar="NAME", help="That of the data's text, such as cp1250. Default: a guess."),
    click.option("--json", "as_json", is_flag=True, help="Write JSON."),
    click.option("--csv", "as_csv", is_flag=True, help="Write CSV."),
    click.option("-o", "--output", metavar="FILE", help="Write to this file. A name in .json or .csv sets the form."),
)
