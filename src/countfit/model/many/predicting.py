"""The predictions of many models: each row's by its own group's model, or every row's by every response's."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from countfit.data.columns import as_factor, level_keys
from countfit.data.inputs import as_table
from countfit.data.matching import as_fitted
from countfit.data.table import Table
from countfit.errors import CountfitError, DataError, OptionError, counted, listing, require_choice
from countfit.model.fitted import FittedModel
from countfit.model.groups import predictions
from countfit.model.many.fitting import FittedModels
from countfit.model.many.responses import input_matrix
from countfit.model.prediction_data import UNSEEN_RULES, WEIGHTS, new_columns, refuse_without_data, with_given
from countfit.numerics.types import Array
from countfit.progress import tracked
from countfit.warning import collected_warnings, warn

# The kinds of prediction whose average over groups is a prediction of the same kind.
AVERAGED_KINDS = ("mean", "rate", "zero")

Predictor = Callable[[FittedModel, Table | None, Mapping[str, Any]], pd.DataFrame]


class Predicted(NamedTuple):
    """The predictions for some `rows` of a table. A response with levels has several in turn for each."""

    rows: Array
    values: pd.DataFrame


def predict_all(
    fitted: FittedModels,
    data: Any,
    kind: str,
    level: float | None,
    given: Mapping[str, Any],
    per: float | None,
    group: str,
    unseen: str,
) -> pd.DataFrame:
    """The table of `Fits.predict`. The models' warnings are given as one."""
    require_choice("unseen", unseen, UNSEEN_RULES)
    given = {name: value for name, value in given.items() if value is not None}
    models = fitted.models
    if not fitted.succeeded:
        raise DataError(f"Every model failed, so none can predict. The first error is: {fitted.results[0].error}")

    if unseen == "average":
        models.verify()
    fitted.verify_for(fitted.succeeded)

    def predict(estimate: FittedModel, rows: Table | None, inputs: Mapping[str, Any]) -> pd.DataFrame:
        return predictions(estimate, rows, kind, level, inputs, per, group, unseen)

    with collected_warnings() as messages:
        if data is None:
            refuse_without_data(given)
            result = _of_own_rows(fitted, predict)
        else:
            wanted = [*new_columns(fitted.without_rows(fitted.succeeded[0]), given), *models.by]
            table = as_table(data, lambda: wanted, "A result for every row")
            if models.by:
                result = _by_group(fitted, table, given, predict, kind, unseen)
            else:
                result = _by_response(fitted, table, given, predict, unseen)
    if messages:
        warn(messages[0] + (f" There are {counted(len(messages), 'such warning')}." if len(messages) > 1 else ""))
    return result


def _of_own_rows(fitted: FittedModels, predict: Predictor) -> pd.DataFrame:
    """The predictions for the rows that each model used."""
    models = fitted.models
    models.require_rows("Predicting without data")
    is_weighted = any(models.options.by_row.get(name) is not None for name in WEIGHTS)
    frames = {}
    pieces = []
    for model in tracked(fitted.succeeded, len(fitted.succeeded), "Predicting"):
        result = fitted.results[model]
        own = models.alone(model)[1]
        used = np.arange(own.length)
        # A model that used all its rows needs no second fit to say which those were.
        if result.without_rows and result.numbers["nobs"] == own.length and not is_weighted:
            frames[model] = predict(result.without_rows(), own, {})
        else:
            whole = fitted.fit(model)
            frames[model] = predict(whole, None, {})
            positions = whole.rows.in_memory("This result").positions
            used = used if positions is None else positions
        pieces.append(Predicted(models.rows_of(model)[used], frames[model]))
    return _in_order(pieces) if models.by else _stacked(models.keys[list(frames)], frames.values())


def _by_response(
    fitted: FittedModels, table: Table, given: Mapping[str, Any], predict: Predictor, unseen: str
) -> pd.DataFrame:
    """Every model's predictions for every row. Those of a model that failed are NaN."""
    keys = fitted.models.keys
    matrices = {name: input_matrix(name, value, table, keys) for name, value in given.items() if np.ndim(value) == 2}
    frames = {}
    for model in tracked(fitted.succeeded, len(fitted.succeeded), "Predicting"):
        inputs = {**given, **{name: matrix[:, model] for name, matrix in matrices.items()}}
        frames[model] = predict(_predicting(fitted, model, unseen), table, inputs)
    blank = frames[fitted.succeeded[0]] * np.nan
    return _stacked(keys, (frames.get(model, blank) for model in range(len(keys))))


def _by_group(
    fitted: FittedModels, table: Table, given: Mapping[str, Any], predict: Predictor, kind: str, unseen: str
) -> pd.DataFrame:
    """Each row's prediction by the model of its group. A row without a group has NaN."""
    table, given = with_given(table, given)
    owners, has_group = _owners(fitted, table)
    is_unseen = has_group & ~np.isin(owners, fitted.succeeded)
    if is_unseen.any() and unseen == "error":
        raise _unseen_error(fitted, table, owners, is_unseen)

    def of_model(model: int, rows: Array) -> pd.DataFrame:
        try:
            return predict(_predicting(fitted, model, unseen), table.take(rows), given)
        except DataError as error:
            raise DataError(f"In the model of {fitted.models.keys.tolist()[model]!r}: {error}") from None

    known = np.flatnonzero(has_group & ~is_unseen)
    groups = pd.Series(known).groupby(owners[known]).indices
    pieces = [
        Predicted(known[rows], of_model(int(model), known[rows]))  # type: ignore[call-overload]
        for model, rows in tracked(groups.items(), len(groups), "Predicting")
    ]
    is_blank = ~has_group | is_unseen
    if is_unseen.any() and unseen == "average":
        if kind not in AVERAGED_KINDS:
            raise OptionError(f'kind={kind!r} has no average over groups. Use unseen="nan", or kind="mean".')
        rows = np.flatnonzero(is_unseen)
        pieces.append(Predicted(rows, _average(fitted, (of_model(model, rows) for model in fitted.succeeded))))
        is_blank = ~has_group
    if is_blank.any() or not pieces:
        like = pieces[0].values if pieces else of_model(fitted.succeeded[0], known)
        rows = np.flatnonzero(is_blank)
        index = table.index[rows]
        if like.index.names[-1] == "level":
            index = pd.MultiIndex.from_product([index.to_flat_index(), like.index.unique(-1)], names=like.index.names)
        pieces.append(Predicted(rows, pd.DataFrame(np.nan, index, like.columns)))
    return _in_order(pieces)


def _predicting(fitted: FittedModels, model: int, unseen: str) -> FittedModel:
    """The fit that predicts. An average over a factor's levels needs their exposure, which only a whole fit has."""
    estimate = fitted.without_rows(model)
    has_factors = any(variable.levels for variable in estimate.design.variables.values())
    lacks_totals = estimate.training is None and "level_totals" not in estimate.known
    return fitted.fit(model) if unseen == "average" and has_factors and lacks_totals else estimate


def _owners(fitted: FittedModels, table: Table) -> tuple[Array, Array]:
    """The number of each row's model, which is -1 if there is none, and whether the row has a group at all."""
    models = fitted.models
    table.require(models.by)
    has_group = np.ones(table.length, dtype=bool)
    of_models = []
    of_rows = []
    for j, (name, column_type) in enumerate(models.by.items()):
        factor = as_factor(as_fitted(table[name], column_type))
        codes, known = pd.factorize(pd.Index(level_keys(models.keys.get_level_values(j).tolist())))
        of_models.append(codes)
        # A level that no model has gets a code of its own.
        of_rows.append(np.append(known.get_indexer(pd.Index(factor.keys)) % (len(known) + 1), len(known))[factor.codes])
        has_group &= factor.codes >= 0
    return pd.MultiIndex.from_arrays(of_models).get_indexer(pd.MultiIndex.from_arrays(of_rows)), has_group


def _unseen_error(fitted: FittedModels, table: Table, owners: Array, is_unseen: Array) -> CountfitError:
    """The error for the first row whose group has no model."""
    first = int(is_unseen.argmax())
    factors = {name: as_factor(table[name]) for name in fitted.models.by}
    group = listing(f"{name} = {factor.levels[factor.codes[first]]!r}" for name, factor in factors.items())
    cause = "was never seen." if owners[first] < 0 else f"failed: {fitted.results[owners[first]].error}"
    return DataError(
        f"There is no model for {table.where(is_unseen)}. The group {group} {cause} "
        'Drop those rows, or predict with unseen="average" or "nan".'
    )


def _average(fitted: FittedModels, frames: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """The mean of the models' estimates, weighted by their groups' exposure. It has no interval."""
    total: Any = 0.0
    weight: Any = 0.0
    for model, frame in zip(fitted.succeeded, frames, strict=True):
        exposure = fitted.models.exposure(model)
        total = total + exposure * frame["estimate"].fillna(0.0)
        weight = weight + exposure * frame["estimate"].notna()
    return (frame * np.nan).assign(estimate=(total / weight).to_numpy())


def _in_order(pieces: list[Predicted]) -> pd.DataFrame:
    """The pieces as one table, in the order of the rows."""
    rows = np.concatenate([np.repeat(rows, len(values) // max(len(rows), 1)) for rows, values in pieces])
    return pd.concat([piece.values for piece in pieces]).iloc[np.argsort(rows, kind="stable")]


def _stacked(keys: pd.Index, frames: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """The frames in turn, with each one's key before its own index."""
    frames = list(frames)
    table = pd.concat(frames)
    own = [table.index.get_level_values(j) for j in range(table.index.nlevels)]
    return table.set_axis(pd.MultiIndex.from_arrays([keys.repeat([len(frame) for frame in frames]), *own]))
