"""Generative adversarial networks, plain and conditional."""

import numbers
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from fyfp._core import Floats
from fyfp._core.extras import require
from fyfp.duality._games.game import Game, Point
from fyfp.duality._games.options import Rate
from fyfp.duality._games.run import SaddleResult
from fyfp.duality._games.saddle import descent_ascent
from fyfp.duality._gan.data import Columns
from fyfp.duality._gan.game import Players
from fyfp.duality._gan.modes import GANDiagnostics, tally
from fyfp.duality._options import Seed, read_count
from fyfp.duality._samples.data import read_sample, same_rows

RUNAWAY = 100  # Samples whose root mean square is this many of the data's deviations have diverged.


class GAN:
    """The game between a generator f(z) and a discriminator g(x), both small ReLU networks.

    With `given`, both also see the condition w, and f(z, w) learns the data's distribution given w.
    Columns are standardised inside, so their units do not matter.

    Parameters
    ----------
    data : array_like, shape (n,) or (n, d)
        The rows to imitate, at least 8.
    given : array_like, shape (n,) or (n, k), optional
        The condition of each row.
    loss : {"minimax", "wasserstein"}
        What f minimises and g maximises. "minimax" is E ln σ(g(x)) + E ln σ(−g(f(z))), whose maximum over
        all g is 2·JS − ln 4. "wasserstein" is E g(x) − E g(f(z)) − E (‖∇g‖ − 1)₊², with the slope taken
        at random points between real and generated rows.
    hidden : sequence of int
        The widths of the hidden layers of both networks.
    noise : int, optional
        The dimension of the Gaussian z. The default is d, or 8 if that is more.
    batch_size : int
        The number of real rows, and of generated ones, behind each gradient.

    Examples
    --------
    >>> from fyfp.duality import GAN
    >>> heights = np.random.default_rng(0).normal(170, 10, size=1000)
    >>> fit = GAN(heights, hidden=[16]).fit(max_iter=500, rng=0)
    >>> samples = fit.sample(1000, rng=0)
    >>> bool(abs(samples.mean() - 170) < 3), bool(abs(samples.std() - 10) < 3)
    (True, True)
    """

    def __init__(
        self,
        data: ArrayLike,
        *,
        given: ArrayLike | None = None,
        loss: Literal["minimax", "wasserstein"] = "minimax",
        hidden: Sequence[int] = (64, 64),
        noise: int | None = None,
        batch_size: int = 128,
    ) -> None:
        if loss not in ("minimax", "wasserstein"):
            raise ValueError(f'loss is {loss!r}: it must be "minimax" or "wasserstein".')
        if np.ndim(hidden) != 1:
            raise TypeError(f"hidden must list the layers' widths, such as (64, 64), not {hidden!r}.")
        self._loss, self._batch_size = loss, read_count(batch_size, "batch_size")
        self._data = Columns(data, "data")
        self._given = None if given is None else Columns(given, "given")
        rows = self._data.rows
        conditions = np.empty((len(rows), 0)) if self._given is None else self._given.rows
        same_rows(data=rows, given=conditions)
        widths = tuple(read_count(width, "a width in hidden") for width in hidden)
        noise = max(8, self._data.width) if noise is None else read_count(noise, "noise")
        self._players = Players(rows, conditions, widths, noise)

    def game(self, *, rng: Seed = None) -> Game:
        """The game from a random start: x holds the generator's weights and y the discriminator's.

        ``GANFit(gan, result)`` reads the result of `descent_ascent` or `extragradient` on it.
        """
        return self._players.game(self._loss, self._batch_size, np.random.default_rng(rng))

    def fit(
        self,
        *,
        rate: Rate = 1e-3,
        updates: int | tuple[int, int] = 1,
        average: bool | float = 0.995,
        max_iter: int = 6000,
        snapshots: int = 32,
        rng: Seed = None,
        progress: bool = False,
    ) -> "GANFit":
        """Take `max_iter` alternating steps of `descent_ascent`, with Adam at β = (0.5, 0.999).

        The options are that solver's, and a pair is for (generator, discriminator). A run that diverges
        gives a RuntimeWarning, and a fit that says so.
        """
        rng = np.random.default_rng(rng)
        result = descent_ascent(
            self.game(rng=rng),
            rate=rate,
            alternating=True,
            updates=updates,
            adam=(0.5, 0.999),
            average=average,
            tol=0,
            max_iter=max_iter,
            snapshots=snapshots,
            rng=rng,
            progress=progress,
        )
        fit = GANFit(self, result)
        if fit.diverged:
            message = f"training had diverged by step {result.iterations}: lower the rate."
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        return fit

    def _conditions(self, given: ArrayLike | None, rows: int) -> Floats:
        """`given` in the networks' units, or `rows` empty conditions for a GAN that has none."""
        if self._given is None:
            if given is not None:
                raise ValueError("this GAN is not conditional: leave out given, or train one with it.")
            return np.empty((rows, 0))
        if given is None:
            raise ValueError("this GAN is conditional: pass given, with a row for each point.")
        return self._given.read(given, "given")


@dataclass(frozen=True, eq=False)
class GANFit:
    """A trained generator and discriminator, with snapshots of their training.

    In the methods, `snapshot` is an index into ``result.trajectory.steps``, and ``averaged=False`` takes
    the iterate in place of the running average of the weights.

    Attributes
    ----------
    gan : GAN
        The problem.
    result : SaddleResult
        What a solver made of ``gan.game()``.
    diverged : bool
        Whether the solver said so, or the samples ended 100 of the data's standard deviations away.
        Adam's steps are bounded, so it can ruin a generator without overflowing.
    """

    gan: GAN = field(repr=False)
    result: SaddleResult = field(repr=False)
    diverged: bool = field(init=False)

    def __post_init__(self) -> None:
        players = self.gan._players
        shapes = (players.generator.ends[-1],), (players.discriminator.ends[-1],)
        if (self.result.x.shape, self.result.y.shape) != shapes:
            raise ValueError("result must come from descent_ascent or extragradient on this gan.game().")
        noise, given = players.inputs(256, np.random.default_rng(0))
        with np.errstate(all="ignore"):
            ends = [players.fakes(x, noise, given) for x in (self.result.x, self.result.trajectory.x[-1])]
            spread = np.sqrt(np.mean(np.square(ends)))
        object.__setattr__(self, "diverged", self.result.status == "diverged" or not spread < RUNAWAY)

    def _weights(self, snapshot: int, averaged: bool) -> Point:
        path = self.result.trajectory
        if read_count(snapshot, "snapshot", -len(path.steps)) >= len(path.steps):
            raise ValueError(f"snapshot is {snapshot}, but the last of this run is {len(path.steps) - 1}.")
        if averaged and path.x_average is not None and path.y_average is not None:
            return path.x_average[snapshot], path.y_average[snapshot]
        return path.x[snapshot], path.y[snapshot]

    def sample(
        self,
        n: int | None = None,
        *,
        given: ArrayLike | None = None,
        snapshot: int = -1,
        averaged: bool = True,
        rng: Seed = None,
    ) -> Floats:
        """`n` new rows, or one for each row of `given`, in the data's units.

        One seed gives the same noise at every snapshot, so a sample can be followed through training.
        """
        gan = self.gan
        conditions = gan._conditions(given, 0 if n is None else read_count(n, "n", 0))
        if n is None and given is None:
            raise TypeError("say how many rows to draw: sample(n).")
        if n not in (None, len(conditions)):
            raise ValueError(f"n is {n}, but given has {len(conditions)} rows, and each gets one sample.")
        noise = np.random.default_rng(rng).standard_normal((len(conditions), gan._players.noise))
        with np.errstate(all="ignore"):
            rows = gan._players.fakes(self._weights(snapshot, averaged)[0], noise, conditions)
            return _finite(gan._data.restore(rows))

    def discriminator(
        self, points: ArrayLike, *, given: ArrayLike | None = None, snapshot: int = -1, averaged: bool = True
    ) -> Floats:
        """g at each row of `points`, high where it looks real.

        Under the minimax loss this is the log odds of real against generated. Under the Wasserstein loss
        it is the critic, whose slope is held near 1 or below in standardised units.
        """
        players, rows = self.gan._players, self.gan._data.read(points, "points")
        conditions = self.gan._conditions(given, len(rows))
        same_rows(points=rows, given=conditions)
        y = self._weights(snapshot, averaged)[1]
        with np.errstate(all="ignore"):
            return _finite(players.score(y, rows, conditions).output[:, 0])

    def diagnose(
        self, modes: int | ArrayLike = 8, *, n: int = 4000, averaged: bool = True, rng: Seed = None
    ) -> GANDiagnostics:
        """Look for mode loss and oscillation, in `n` samples from the same noise at every snapshot.

        `modes` is the modes' centres, a row each, or the number of them for k-means to find. In a
        conditional GAN a centre has the data's columns and then those of `given`.
        """
        gan, players, rng = self.gan, self.gan._players, np.random.default_rng(rng)
        real, width = np.hstack([players.real, players.given]), gan._data.width
        parts = [(gan._data, slice(width))] + ([(gan._given, slice(width, None))] if gan._given else [])
        if isinstance(modes, numbers.Number):
            if read_count(modes, "modes") > (distinct := len(np.unique(real, axis=0))):
                raise ValueError(
                    f"modes is {modes}, but the data have {distinct} distinct rows: ask for fewer."
                )
            means = require("sklearn.cluster", "learn").KMeans(
                modes, n_init=4, random_state=rng.integers(2**32)
            )
            centres = means.fit(real).cluster_centers_
            shown = np.column_stack([columns.restore(centres[:, span]) for columns, span in parts])
        else:
            shown = read_sample(modes, "modes", min_rows=1)
            if shown.shape[1] != real.shape[1]:
                raise ValueError(f"modes has {shown.shape[1]} columns, but a centre needs {real.shape[1]}.")
            centres = np.hstack([columns.read(shown[:, span], "modes") for columns, span in parts])
        noise, given = players.inputs(read_count(n, "n"), rng)
        steps = self.result.trajectory.steps
        fakes = (
            np.hstack([_finite(players.fakes(self._weights(i, averaged)[0], noise, given)), given])
            for i in range(len(steps))
        )
        return tally(real, fakes, centres, steps=steps, shown=shown)


def _finite(values: Floats) -> Floats:
    if not np.isfinite(values).all():
        raise OverflowError(
            "the network overflowed: either training diverged, and needs a lower rate, "
            "or these inputs are far outside the training data."
        )
    return values
