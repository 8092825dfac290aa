"""Is a fit the maximum? Judged from its public results alone, with a dense matrix and SciPy's distributions."""

import numpy as np
from formulaic import model_matrix
from scipy import optimize, special, stats

# name: (link, its inverse)
LINKS = {
    "log": (np.log, np.exp),
    "identity": (lambda mu: mu, lambda eta: eta),
    "sqrt": (np.sqrt, np.square),
    "inverse": (np.reciprocal, np.reciprocal),
    "logit": (special.logit, special.expit),
    "probit": (special.ndtri, special.ndtr),
    "cloglog": (lambda mu: np.log(-np.log1p(-mu)), lambda eta: -np.expm1(-np.exp(eta))),
    "cauchit": (stats.cauchy.ppf, stats.cauchy.cdf),
}


class Wrong(AssertionError):
    pass


def require(condition, what):
    if not condition:
        raise Wrong(what)


def row_loglik(family, link, y, exposure, eta, log_theta, zero_eta):
    if family == "binomial":
        log_p = {"logit": special.log_expit, "probit": special.log_ndtr, "cauchit": stats.cauchy.logcdf}.get(link)
        if log_p:
            return log_p(np.where(y == 1, eta, -eta))
        p = LINKS[link][1](eta)
        return np.where(y == 1, np.log(p), -np.exp(eta) if link == "cloglog" else np.log1p(-p))
    mu = LINKS[link][1](eta) * exposure
    if family in ("gaussian", "gamma"):
        return -((y - mu) ** 2) / 2 if family == "gaussian" else -y / mu - np.log(mu)
    shape = np.exp(log_theta) * (mu if family == "negbin1" else 1)
    if np.isposinf(log_theta):
        count, at_zero = special.xlogy(y, mu) - mu - special.gammaln(y + 1), -mu
    else:
        at_zero = -shape * np.log1p(mu / shape)
        count = at_zero - special.xlog1py(y, shape / mu) - np.where(y > 0, np.log(y) + special.betaln(y, shape), 0)
        count = np.where(mu == 0, np.log(y == 0), count)
    if family.startswith(("truncated", "hurdle")):
        count = np.where(mu == 0, np.log(y == 1), count - np.log(-np.expm1(at_zero)))
    if family.startswith("hurdle"):
        return np.where(y == 0, special.log_expit(zero_eta), special.log_expit(-zero_eta) + count)
    if family.startswith("zi"):
        rest = np.where(np.isposinf(zero_eta), -np.inf, special.log_expit(-zero_eta) + count)
        return np.where(y == 0, np.logaddexp(special.log_expit(zero_eta), rest), rest)
    return count


@np.errstate(all="ignore")
def check(problem, fit):
    """Raises Wrong. Returns what kind of maximum it is."""
    family, link, data = problem.options["family"], problem.options["link"], problem.data
    data = data[data.k > 0] if "k" in data else data
    y, exposure, weight = (np.asarray(data.get(name, np.ones(len(data))), dtype=float) for name in "ytk")
    require(fit.fitted.index.equals(data.index), "the rows used")
    if fit.theta is not None and not fit.theta > 0:
        return "log series or open theta"
    design = model_matrix(problem.terms, data)
    columns = [name for name in fit.coef.index if not name.startswith("zero:")]
    require(set(columns) == set(design.columns), "the columns")
    matrices = [design[columns].to_numpy(float)]
    points = [fit.predict(kind="link")["estimate"].to_numpy(), np.inf if fit.theta is None else np.log(fit.theta), 0.0]
    if problem.zero_terms:
        matrices += [None, model_matrix(problem.zero_terms, data).to_numpy(float)]
        points[2] = special.logit(fit.predict(kind="zero")["estimate"].to_numpy())
        zero_coef = fit.coef.filter(like="zero:").to_numpy()
        if np.isfinite(zero_coef).all():  # a probability that rounds to one doesn't give eta back
            points[2] = matrices[2] @ zero_coef
    else:
        matrices += [None, None]
    if np.isfinite(points[1]):
        matrices[1] = np.ones((len(y), 1))

    def loglik(k=0, change=0.0):
        moved = [point + change if j == k else point for j, point in enumerate(points)]
        return weight * row_loglik(family, link, y, exposure, *moved)

    total = loglik().sum()
    if family not in ("gaussian", "gamma"):
        require(abs(total - fit.loglik) < 1e-6 * (1 + abs(total)), f"loglik {fit.loglik} against {total}")
    unit = np.average(y * y, weights=weight) if family == "gaussian" else 1.0
    for k, matrix in enumerate(matrices):
        if matrix is not None:
            counted = y > 0 if k == 0 and family.startswith("hurdle") else np.ones(len(y), dtype=bool)
            _check_predictor(problem, loglik, k, points[k], matrix, counted, unit)
    if "negbin" in family and np.isposinf(points[1]) and np.isfinite(points[0]).all():
        largest = 1 if family == "negbin1" else (LINKS[link][1](points[0]) * exposure).max()
        require(
            loglik_at(loglik, points, 1, np.log(1e4 * max(largest, 1))) < total + 1e-5 + 1e-9 * y.max(),
            "alpha = 0 is no maximum",
        )
    if family.startswith("zi") and np.isneginf(points[2]).all():
        require(loglik_at(loglik, points, 2, -12.0) < total + 1e-8, "no inflation is no maximum")
    if not problem.zero_terms and "negbin" not in family:
        _check_coefficients(problem, fit, matrices[0], points[0], y, loglik)
    return "+".join(sorted({n.code for n in fit.notes} & {"separation", "boundary", "undetermined"})) or "interior"


def loglik_at(loglik, points, k, value):
    before, points[k] = points[k], value
    total = loglik().sum()
    points[k] = before
    return total


def _orthonormal(matrix):
    return _range(matrix / np.where(matrix.any(axis=0), np.abs(matrix).max(axis=0, initial=0), 1), 1e-11)


def _range(matrix, tolerance):
    left, values, _ = np.linalg.svd(matrix, full_matrices=False)
    return left[:, values > tolerance]


def _slopes(problem, loglik, k, eta):
    """Each row's first and second derivative, and which edge of the link's domain it is on."""
    link, binomial = problem.options["link"] if k == 0 else "log", problem.options["family"] == "binomial"
    room = np.full(np.shape(eta), np.inf)
    edge = np.zeros(np.shape(eta))
    if link in ("identity", "sqrt", "inverse") and problem.options["family"] != "gaussian":
        room, edge = np.abs(eta), -1.0 * (eta == 0)
    if binomial and link in ("identity", "log"):
        gap = (link == "identity") - eta
        room, edge = np.minimum(room, gap), edge + (gap < 1e-15)
    size = np.abs(eta[np.isfinite(eta)]).max(initial=0) or 1.0 if link in ("identity", "sqrt", "inverse") else 1.0
    step = np.where(edge != 0, -edge * 1e-7 * size, 1e-3 * np.minimum(room, size))
    at = {n: loglik(k, n * step) for n in (-2, -1, 0, 1, 2)}
    first = (
        np.where(edge != 0, (4 * at[1] - at[2] - 3 * at[0]) / 2, (8 * (at[1] - at[-1]) - at[2] + at[-2]) / 12) / step
    )
    second = np.where(edge != 0, 0.0, (16 * (at[1] + at[-1]) - at[2] - at[-2] - 30 * at[0]) / (12 * step * step))
    return first, second, edge * np.ones(len(first))


def _check_predictor(problem, loglik, k, eta, matrix, counted, unit):
    eta = np.broadcast_to(eta, len(matrix))[counted]
    subspace, finite = _orthonormal(matrix[counted]), np.isfinite(eta)
    require(not np.isnan(eta).any(), "a fitted value is NaN")
    if not subspace.size:
        return
    if not finite.all():
        sides = np.sign(eta[~finite])[:, None] * subspace[~finite]
        require(_program(np.zeros(subspace.shape[1]), sides, subspace[finite]).success, "the limit can't be reached")
    if not finite.any() or not (kept := _range(subspace[finite], 1e-8)).size:
        return
    if k < 2 or np.abs(eta[finite]).max() < 20:  # beyond that, a probability doesn't give eta back
        gap = np.abs(eta[finite] - kept @ (kept.T @ eta[finite])).max()
        require(gap < 1e-6 * np.abs(eta[finite]).max() + 1e-9, "eta isn't linear")
    whole = np.zeros(len(matrix))
    whole[counted] = eta
    first, second, edge = (part[counted][finite] for part in _slopes(problem, loglik, k, whole if k != 1 else eta[0]))
    spread = np.abs(second) + first * first / unit
    values, vectors = np.linalg.eigh(kept.T @ (kept * spread[:, None]))
    whiten = vectors / np.sqrt(
        np.maximum(values, 1e-13 * values.max() + 1e-9 * unit / max(np.abs(eta[finite]).max(), 1) ** 2)
    )
    score, walls = first @ kept @ whiten, (edge[:, None] * kept)[edge != 0] @ whiten
    remainder = optimize.nnls(walls.T, score, maxiter=5000)[1] if len(walls) else np.linalg.norm(score)
    require(remainder**2 < 1e-6 * unit, f"the score of predictor {k} is {remainder:.2g} standard errors")


def _program(objective, strict, equal, least=1.0):
    """Minimize over the directions d with strict @ d >= least and equal @ d = 0."""
    _, values, vectors = np.linalg.svd(np.vstack([equal, np.zeros(len(objective))]))
    free = np.column_stack([vectors[np.count_nonzero(values > 1e-9) :].T, np.zeros(len(objective))])
    rows = strict @ free
    rows[np.abs(rows) < 1e-9] = 0
    return optimize.linprog(objective @ free, -rows, np.full(len(strict), -least), bounds=(None, None))


def _check_coefficients(problem, fit, matrix, eta, y, loglik):
    family, link = problem.options["family"], problem.options["link"]
    coef, se = fit.coef.to_numpy(), fit.se.to_numpy()
    ranks = [_orthonormal(matrix[:, :j]).shape[1] if j else 0 for j in range(matrix.shape[1] + 1)]
    # Formulaic may order an interaction's columns otherwise, but `matrix` is in the fit's order.
    aliased = np.diff(ranks) == 0
    require(np.isnan(coef[aliased]).all(), "an aliased estimate isn't NaN")
    require(fit.df_resid == fit.nobs - ranks[-1], "df_resid")
    matrix, coef, se, finite = matrix[:, ~aliased], coef[~aliased], se[~aliased], np.isfinite(eta)
    if not matrix.size:
        return
    sizes = np.abs(matrix).max(axis=0)
    subspace, triangle = np.linalg.qr(matrix / sizes)
    to_coefficients = np.linalg.inv(triangle)
    if problem.is_concave and family in ("poisson", "binomial") and link not in ("identity", "sqrt"):
        sides = np.where(y == 0, -1, (family == "binomial" and link != "log") * 1)[finite]
        free = sides[sides != 0, None] * subspace[finite][sides != 0]
        if len(free):
            search = _program(-free.sum(axis=0), free, subspace[finite][sides == 0], 0)
            require(search.status != 3 and (search.status != 0 or search.fun > -1e-6), "separation was missed")
    if not finite.all() and "undetermined" not in [n.code for n in fit.notes]:
        strict = np.sign(eta[~finite])[:, None] * subspace[~finite]
        for j, row in enumerate(to_coefficients / np.abs(to_coefficients).max(axis=1, keepdims=True)):
            up, down = (
                _program(np.zeros(len(row)), np.vstack([strict, s * row]), subspace[finite]).success for s in (1, -1)
            )
            wanted = np.nan if up and down else np.inf if up else -np.inf if down else 0.0
            if np.linalg.cond(triangle) < 1e5:
                require(
                    np.isfinite(coef[j]) if wanted == 0 else str(coef[j]) == str(wanted),
                    f"coefficient {j} isn't {wanted}",
                )
    elif np.isfinite(coef).all():
        scale = (np.abs(matrix) @ np.abs(coef)).max()
        require(np.abs(matrix @ coef - eta).max() <= 1e-9 * scale + 1e-12, "the coefficients don't give eta")
        _, second, edge = _slopes(problem, loglik, 0, eta)
        information = subspace.T @ (subspace * -second[:, None])
        if not edge.any() and fit.df_resid > 0 and np.linalg.cond(information) < 1e4 and np.abs(second).max() > 1e-4:
            root = to_coefficients @ np.linalg.cholesky(np.linalg.inv(information))
            wanted = np.linalg.norm(root, axis=1) / sizes * np.sqrt(fit.scale)
            require(np.allclose(se, wanted, rtol=2e-3, atol=0), "the standard errors")
