"""The game between a generator and a discriminator, on standardised data."""

from typing import NamedTuple

import numpy as np

from fyfp._core import Floats
from fyfp.duality._games.game import Game
from fyfp.duality._gan.network import Network, Pass


class Batch(NamedTuple):
    """Real rows with their conditions, the generator's noise, and where to test the critic's slope."""

    real: Floats
    given: Floats  # No columns if the GAN is unconditional.
    noise: Floats
    blend: Floats


class Players:
    """The two networks and the data that they play over."""

    def __init__(self, real: Floats, given: Floats, hidden: tuple[int, ...], noise: int) -> None:
        self.real, self.given, self.noise = real, given, noise
        self.varies = real.any(axis=0)
        self.generator = Network(noise + given.shape[1], *hidden, real.shape[1])
        self.discriminator = Network(real.shape[1] + given.shape[1], *hidden, 1)

    def generate(self, x: Floats, noise: Floats, given: Floats) -> Pass:
        """The generator with the weights x."""
        return Pass(self.generator.layers(x), np.hstack([noise, given]))

    def fakes(self, x: Floats, noise: Floats, given: Floats) -> Floats:
        """f(z, w). Constant columns are copied, not learnt: any error there would give a fake away."""
        return np.asarray(self.generate(x, noise, given).output * self.varies)

    def inputs(self, n: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Noise, and conditions drawn from the data."""
        return rng.standard_normal((n, self.noise)), rng.choice(self.given, n)

    def score(self, y: Floats, rows: Floats, given: Floats) -> Pass:
        """The discriminator with the weights y. Its output g(x, w) is high where rows look real."""
        return Pass(self.discriminator.layers(y), np.hstack([rows, given]))

    def game(self, loss: str, batch_size: int, rng: np.random.Generator) -> Game:
        """min over the generator, max over the discriminator, of E h(g(real)) + E h(−g(fake)) − penalty."""
        is_critic, width, ones = loss == "wasserstein", self.real.shape[1], np.ones((batch_size, 1))
        is_free = np.pad(self.varies, (0, self.given.shape[1]))  # Of the discriminator's inputs.

        def sample(rng: np.random.Generator) -> Batch:
            rows = rng.integers(len(self.real), size=batch_size)
            noise = rng.standard_normal((batch_size, self.noise))
            return Batch(self.real[rows], self.given[rows], noise, rng.random((batch_size, 1)))

        def reward(g: Pass, label: int) -> tuple[float, Floats]:
            """E h(label·g), and its gradient in g."""
            margin = label * g.output
            h = margin if is_critic else -np.logaddexp(0, -margin)
            return h.sum() / batch_size, label / batch_size * (ones if is_critic else np.exp(h - margin))

        def steepness(g: Pass) -> tuple[float, Floats]:
            """E (‖∇g‖ − 1)₊², and its gradient in ∇g."""
            slopes = g.in_rows(ones) * is_free
            norms = np.sqrt(np.maximum((slopes**2).sum(axis=1, keepdims=True), 1))
            return np.mean((norms - 1) ** 2), 2 / batch_size * (1 - 1 / norms) * slopes

        def payoff(x: Floats, y: Floats, batch: Batch) -> tuple[float, Floats]:
            """The value, and its gradient in y."""
            fake = self.fakes(x, batch.noise, batch.given)
            value, gradient = 0.0, np.zeros(y.size)
            for rows, label in (batch.real, +1), (fake, -1):
                term, slope = reward(g := self.score(y, rows, batch.given), label)
                value, gradient = value + term, gradient + g.in_weights(slope)
            if is_critic:
                g = self.score(y, fake + batch.blend * (batch.real - fake), batch.given)
                penalty, slope = steepness(g)
                value, gradient = value - penalty, gradient - g.mixed(ones, slope)
            return float(value), gradient

        def grad_x(x: Floats, y: Floats, batch: Batch) -> Floats:
            # Only the fakes' term moves with x. The penalty does not: a ReLU net's slope is locally constant.
            f = self.generate(x, batch.noise, batch.given)
            g = self.score(y, f.output * self.varies, batch.given)
            return f.in_weights(g.in_rows(reward(g, -1)[1])[:, :width] * self.varies)

        return Game(
            grad_x,
            lambda x, y, batch: payoff(x, y, batch)[1],
            self.generator.start(rng),
            self.discriminator.start(rng),
            sample=sample,
            value=lambda x, y, batch: payoff(x, y, batch)[0],
        )
