"""`cf.load`: a fit from a model file."""

from typing import Any, Unpack

from countfit.api.fit import Fit, fit
from countfit.api.keywords import RowOptions, with_options_of
from countfit.api.saved import SavedFit
from countfit.data.files.source import FileLike
from countfit.errors import DataError, OptionError, counted
from countfit.families import Family
from countfit.model.arrays import as_arrays
from countfit.model.saving.document import Entry, read_document
from countfit.model.saving.restoring import restored
from countfit.model.saving.sections import read_sections
from countfit.model.saving.settings import Unsaved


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
    return Fit(restored(saved, root, data, saved.options.changed(changes)))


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
