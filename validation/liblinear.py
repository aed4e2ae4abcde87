"""Time `fit_logistic_dual` beside liblinear's dual solver, and write the table in docs/dual-logistic.md."""

import argparse
import sys
import warnings
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from fyfp.duality import fit_logistic_dual
from validation.benchmark.problems import race
from validation.pages import DOCS, fill

ACCURACY = 1e-12
HEADER = (
    "Data",
    "n × d",
    "`l2`",
    "fyfp, ms",
    "Last method",
    "liblinear, ms",
    "Its excess",
    "liblinear ÷ fyfp",
)


def problems() -> Iterator[tuple[str, np.ndarray, np.ndarray, float]]:
    raw, y = load_breast_cancer(return_X_y=True)
    standard = (raw - raw.mean(axis=0)) / raw.std(axis=0)
    yield "`breast_cancer`, standardised", standard, 2 * y - 1, 0.01
    yield "`breast_cancer`, standardised", standard, 2 * y - 1, 1e-4
    yield "`breast_cancer`, raw", raw, 2 * y - 1, 0.01
    X, y = load_digits(return_X_y=True)
    yield "`digits` ÷ 16, odd or even", X / 16, 2 * (y % 2) - 1, 0.001
    rng = np.random.default_rng(0)
    for count, size in (20_000, 50), (500, 2_000):
        X = rng.normal(size=(count, size))
        scores = 3 * X @ rng.normal(size=size) / np.sqrt(size)
        yield "Gaussian", X, np.sign(scores + rng.logistic(size=count)), 0.01


def liblinear(X: np.ndarray, y: np.ndarray, l2: float, tol: float) -> LogisticRegression:
    options = {"solver": "liblinear", "dual": True, "fit_intercept": False, "random_state": 0}
    return LogisticRegression(C=1 / (l2 * len(X)), tol=tol, max_iter=5000, **options).fit(X, y)


def measure(name: str, X: np.ndarray, y: np.ndarray, l2: float) -> list[str]:
    def objective(weights: np.ndarray) -> float:
        return np.logaddexp(0, -y * (X @ weights)).mean() + l2 / 2 * weights @ weights

    optimum = objective(fit_logistic_dual(X, y, l2).weights)
    ours = partial(fit_logistic_dual, X, y, l2, tol=ACCURACY)
    fit = ours()
    if not objective(fit.weights) - optimum <= ACCURACY * optimum:
        raise RuntimeError(f"fyfp missed the accuracy on {name}")
    # liblinear has no gap to stop on, so it is given the loosest tolerance that turns out to be enough.
    for tol in 10 ** -np.arange(2, 10, 0.5):
        peer = liblinear(X, y, l2, tol)
        excess = objective(peer.coef_[0]) / optimum - 1
        if excess <= ACCURACY or peer.n_iter_[0] == peer.max_iter:
            break
    times = race({"fyfp": ours, "liblinear": partial(liblinear, X, y, l2, tol)})
    ratio = f"{times['liblinear'] / times['fyfp']:.1f}" if excess <= ACCURACY else "does not converge"
    own, other = (f"{1e3 * seconds:.1f}" for seconds in times.values())
    return [name, f"{len(X):,} × {X.shape[1]:,}", f"{l2:g}", own, fit.method, other, f"{excess:.0e}", ratio]


def main(argv: Sequence[str] | None = None) -> int:
    """Measure everything, and replace the page's table."""
    argparse.ArgumentParser(prog="python -m validation.liblinear", description=__doc__).parse_args(argv)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        rows = [measure(*problem) for problem in problems()]
    print(fill(DOCS / "dual-logistic.md", {"liblinear": [HEADER, *rows]}))
    return 0


if __name__ == "__main__":
    sys.exit(main())
