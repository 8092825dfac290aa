"""`cf.load`: a fit from a model file."""

from dataclasses import replace
from typing import Any, Unpack

from countfit.api.fit import Fit, fit
from countfit.api.keywords import RowOptions, with_options_of
from countfit.api.saved import SavedFit
from countfit.data.files.source import FileLike
from countfit.data.inputs import as_data
from countfit.errors import DataError, OptionError, counted
from countfit.families import Family
from countfit.model.arrays import as_arrays
from countfit.model.fitted import FittedModel
from countfit.model.fitting import fit_model
from countfit.model.options import Options
from countfit.model.saving.document import Entry, read_document
from countfit.model.saving.sections import may_be_another_maximum, read_sections, require_same_fit
from countfit.model.saving.settings import Unsaved
from countfit.model.saving.variables import with_saved_levels
from countfit.model.specify import wanted_names


@with_options_of(fit)
def load(
    path: FileLike,
    data: Any = None,
    family: Family | type[Family] | None = None,
    encoding: str | None = None,
    **options: Unpack[RowOptions],
) -> Any:
    """Open a model file that `Fit.save` or `Fits.save` wrote. Nothing in it is run as code.

    Parameters
    ----------
    path : str, path or binary file
        The model file.
    data : table, dict or path, optional
        The rows that the model was fitted to, for tests, checks and plots; `(X, y)` for `cf.fit_arrays`. The model is
        fitted to them again, and they are refused unless they give the same fit.
    family : Family, optional
        Your own family, if the fit had one.
    encoding : str, optional
        The encoding of a file given as `data`, if it isn't the one that the fit was given.
    **options
        With `data`, the options, such as `exposure`, that the fit was given as values and not by name.

    Returns
    -------
    Fit or Fits
        The model, or the models of `cf.fit_many`. Without `data` it has its estimates, and predicts for new rows.

    Examples
    --------
    >>> import countfit as cf
    >>> crabs = cf.datasets.load("crabs")
    >>> cf.fit("satellites ~ width", crabs, "poisson").save("crabs.json")
    >>> cf.load("crabs.json").predict({"width": [26]}).round(2)
       estimate  std_error  conf_low  conf_high
    0      2.61       0.13      2.37       2.88
    """
    root = read_document(path)
    if root["many"]:
        return _load_many(root, family, data is not None or bool(options))
    saved = read_sections(root, family)
    for name in options:
        given = getattr(saved.options, name, None)
        if data is None or not any(isinstance(each, Unsaved) for each in (given if type(given) is list else [given])):
            raise OptionError(f"cf.load takes {name}= only with data=, and only if the fit was given it as values.")
    if data is None:
        return SavedFit(saved, root.value)
    if isinstance(data, tuple) and len(data) == 2:
        data = as_arrays(*data).table
    changes = dict(options) if encoding is None else {**options, "encoding": encoding}
    settings = saved.options.changed(changes)
    found = as_data(data, lambda: wanted_names(saved.formula, settings), settings.encoding)
    source = with_saved_levels(found, saved.design)
    moved = tuple(note for note in saved.corrections if note.code == "reference")
    firsts = {key: variable.levels[0] for key, variable in saved.design.variables.items() if variable.levels}
    references = firsts if moved else {}
    refit = fit_model(
        saved.formula,
        source,
        _as_it_was_fitted(saved, settings),
        is_saved=True,
        references=references,
        repeated_random=saved.design.spec.repeated_random,
    )
    if may_be_another_maximum(saved, refit):
        refit = fit_model(saved.formula, source, settings, is_saved=True, near=saved, references=references)
    if refit.options.quadrature != settings.quadrature:
        refit = replace(refit, options=replace(refit.options, quadrature=settings.quadrature))
    if saved.shrinkage is not None:
        refit = replace(refit, options=settings, known={**refit.known, "shrinkage": saved.shrinkage})
    if moved:
        # The rows were given the saved order of levels, so the refit can't tell that a reference was moved.
        refit = replace(refit, adjustments=(*moved, *(note for note in refit.adjustments if note.code != "reference")))
    if saved.design.smooths and not any(note.code == "smoothness" for note in saved.corrections):
        from countfit.model.smooths.freedom import given_smoothness

        # A file's errors are kept, also where a new fit would allow for the doubt about its smoothness.
        refit = given_smoothness(refit)
    require_same_fit(saved, root["statistics"]["rows"].whole(), refit, root.file)
    return Fit(refit)


def _as_it_was_fitted(saved: FittedModel, settings: Options) -> Options:
    """The options with the choices that the saved fit made, where a new fit might make others."""
    if saved.shrinkage is not None:
        # Rows in another order fall into other folds.
        return replace(settings, strength=saved.shrinkage.strength)
    is_refined = any(note.code == "approximation" for note in (*saved.corrections, *saved.notes))
    if saved.latent.points and settings.correct and not (settings.quadrature or is_refined or saved.design.smooths):
        # A file in format 2 has an approximation that was never checked, and so might now be refined or refused.
        return replace(settings, quadrature=saved.latent.points)
    return settings


def load_one(path: FileLike) -> Fit:
    """The model in a file, for a command that needs one model."""
    if isinstance(found := load(path), Fit):
        return found
    raise DataError(
        f"{path} holds {counted(len(found), 'model')} from cf.fit_many, and this command needs one. In Python, use "
        "cf.load(path).predict(data), or save one of them with cf.load(path)[key].save(other)."
    )


def _load_many(root: Entry, family: Family | type[Family] | None, has_data: bool) -> Any:
    from countfit.api.many import Fits
    from countfit.model.saving.many import read_many

    if has_data:
        raise OptionError(
            f"{root.file} holds the models of cf.fit_many, which load without their rows. For those, fit them again."
        )
    return Fits(read_many(root, family))
