"""A small ReLU network whose weights are one flat vector, which is what a `Game` moves."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from fyfp._core import Array, Floats

Layers = Sequence[Floats]  # Matrix, bias, matrix, bias, …


class Network:
    """The shape of a network, given by its widths from input to output."""

    def __init__(self, *widths: int) -> None:
        self.widths = widths
        self.shapes = [shape for m, n in pairwise(widths) for shape in ((m, n), (n,))]
        self.ends = np.cumsum([math.prod(shape) for shape in self.shapes]).tolist()

    def start(self, rng: np.random.Generator) -> Floats:
        """Random weights and biases, uniform within 1/√(the layer's inputs)."""
        return np.concatenate([rng.uniform(-1, 1, (m + 1) * n) / m**0.5 for m, n in pairwise(self.widths)])

    def layers(self, weights: Floats) -> Layers:
        """Views of the flat vector."""
        spans = pairwise([0, *self.ends])
        return [weights[a:b].reshape(shape) for (a, b), shape in zip(spans, self.shapes, strict=True)]


class Pass:
    """A network's `output` for each row, and its derivatives there. The last layer is linear."""

    def __init__(self, layers: Layers, rows: Floats) -> None:
        self.matrices, self.inputs = layers[::2], [rows]
        self.gates: list[Array] = []  # For each hidden layer, where a unit is on.
        for matrix, bias in zip(self.matrices, layers[1::2], strict=True):
            self.output = self.inputs[-1] @ matrix
            self.output += bias
            if len(self.inputs) < len(self.matrices):
                self.gates.append(self.output > 0)
                self.output *= self.gates[-1]
                self.inputs.append(self.output)

    def _backward(self, upstream: Floats) -> list[Floats]:
        """The gradient of ⟨upstream, output⟩ in what each layer's matrix gives, from the first."""
        slopes = [upstream]
        for matrix, gate in zip(self.matrices[:0:-1], self.gates[::-1], strict=True):
            slopes.insert(0, np.dot(slopes[0], matrix.T))  # `@` is slow for a single column.
            slopes[0] *= gate
        return slopes

    def in_rows(self, upstream: Floats) -> Floats:
        """The gradient of ⟨upstream, output⟩ in the rows."""
        return self._backward(upstream)[0] @ self.matrices[0].T

    def in_weights(self, upstream: Floats) -> Floats:
        """The gradient of ⟨upstream, output⟩ in the weights, as a flat vector."""
        pairs = zip(self.inputs, self._backward(upstream), strict=True)
        return np.concatenate([part for x, slope in pairs for part in (x.T @ slope, slope.sum(0))], axis=None)

    def mixed(self, upstream: Floats, direction: Floats) -> Floats:
        """The gradient of ⟨direction, in_rows(upstream)⟩ in the weights. A bias moves no slope."""
        moves = [direction]
        for matrix, gate in zip(self.matrices[:-1], self.gates, strict=True):
            moves.append((moves[-1] @ matrix) * gate)
        pairs = zip(moves, self._backward(upstream), strict=True)
        parts = [part for move, slope in pairs for part in (move.T @ slope, np.zeros(slope.shape[1]))]
        return np.concatenate(parts, axis=None)
