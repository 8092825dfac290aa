import numpy as np
import pytest

import countfit as cf

dask = pytest.importorskip("dask")
frames = pytest.importorskip("dask.dataframe")

RESULTS = {
    "score": lambda fit: fit.anova(3, "score"),
    "profile": lambda fit: fit.confint("Eth[T.N]"),
    "HC3": lambda fit: fit.update(cov="HC3").se,
    "clusters": lambda fit: fit.update(cluster=["row", "Age"]).se,
    "firth": lambda fit: fit.update(penalty="firth").coef,
    "compare": lambda fit: cf.compare(fit.update("Days ~ Eth"), fit).select_dtypes("number"),
}


@pytest.mark.parametrize("name", RESULTS)
@pytest.mark.slow
def test_rows_in_pieces_give_the_same_result(quine, name):
    data, result = quine.assign(row=quine.row % 29), RESULTS[name]
    with dask.config.set(scheduler="synchronous"):
        streamed = result(cf.fit("Days ~ Eth + Sex", frames.from_pandas(data, npartitions=3)))
    np.testing.assert_allclose(streamed, result(cf.fit("Days ~ Eth + Sex", data)), rtol=1e-7)
