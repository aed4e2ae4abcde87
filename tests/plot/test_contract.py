"""What every figure promises."""

import inspect
from functools import partial

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure

import fyfp
from fyfp import duality, plot

X, Y = [[1.0, 2.0], [2.0, -1.0], [-1.0, 1.0]], [1, 1, -1]
SHANNON, LOSS = fyfp.Shannon(), fyfp.get_loss("fp_logistic")


def gan_arguments():
    pytest.importorskip("autograd")
    data = np.arange(10.0)
    return duality.GAN(data, hidden=[4]).fit(max_iter=1, rng=0), data


ARGUMENTS = {
    "conjugate": lambda: (np.exp,),
    "gan": gan_arguments,
    "link": lambda: (SHANNON,),
    "logistic_forces": lambda: (X, Y),
    "loss_areas": lambda: (SHANNON, 0, [0, 1]),
    "losses": lambda: (SHANNON, 0),
    "multiplier": lambda: (0, [0, 1]),
    "simplex_link": lambda: (SHANNON,),
    "simplex_loss": lambda: (LOSS, [1, 0, 0]),
    "target_dependent": lambda: (SHANNON, 0, [0, 1]),
    "trajectories": lambda: (duality.extragradient(duality.Game.xy(), rate=0.1, max_iter=5),),
    "version_space": lambda: (X, Y),
}


@pytest.mark.filterwarnings("error::UserWarning")  # That is how Matplotlib reports a missing glyph.
@pytest.mark.parametrize("name", plot.__all__)
def test_it_draws_labelled_panels_on_the_given_axes_and_touches_nothing_else(name):
    function, figure = getattr(plot, name), Figure()
    settings = dict(matplotlib.rcParams)
    if "axes" in inspect.signature(function).parameters:
        axes = figure.subplots(1, 2)
        assert function(*ARGUMENTS[name](), axes=axes) == tuple(axes)
    else:
        axes = [figure.subplots()]
        assert function(*ARGUMENTS[name](), ax=axes[0]) is axes[0]
    figure.draw_without_rendering()
    assert axes[0].get_legend().get_texts()
    for ax in axes:
        assert ax.get_title()
        assert (ax.get_xlabel() and ax.get_ylabel()) or not ax.axison
    assert not pyplot.get_fignums()
    assert dict(matplotlib.rcParams) == settings


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (partial(plot.link), "at least one"),
        (partial(plot.link, fyfp.Shannon), "pass an instance"),
        (partial(plot.link, SHANNON, ax=[1, 2]), "one Matplotlib Axes"),
        (partial(plot.link, fyfp.Burg(), xlim=(1, 2)), "scores below 0"),
        (partial(plot.simplex_link, fyfp.Poisson()), "not on the simplex"),
        (partial(plot.simplex_link, SHANNON, radii=[0]), "positive"),
        (partial(plot.simplex_loss, SHANNON, [0, 0, 0]), "get_loss"),
        (partial(plot.simplex_loss, LOSS, [0, 0]), "three classes"),
        (partial(plot.simplex_loss, LOSS, [0, 0, -np.inf]), "finite scores"),
        (partial(plot.simplex_loss, LOSS, [0, 0, 0], levels=[2, 1]), "increasing"),
        (partial(plot.losses, SHANNON, np.eye(2)), "one example"),
        (partial(plot.losses, SHANNON, [0.5, 0.6]), "sum to 1"),
        (partial(plot.losses, fyfp.Tsallis(3), 0), "not a concave problem"),
        (partial(plot.losses, fyfp.Burg(), [1.0, 1.0]), "pass other scores"),
        (partial(plot.loss_areas, SHANNON, 0, [0, 0, 0]), "two classes"),
        (partial(plot.loss_areas, fyfp.Burg(), 1, 1), "not finite"),
        (partial(plot.target_dependent, fyfp.Quadratic(), [0, 0], [1, 1]), "single numbers"),
        (partial(plot.target_dependent, SHANNON, 0, [0, -np.inf]), "masked"),
        (partial(plot.multiplier, 1, [0, -np.inf]), "masked"),
        (partial(plot.multiplier, 1, [0, 1e20]), "Subtract"),
        (partial(plot.multiplier, 1, [0, 1], axes=[None]), "two panels"),
        (partial(plot.version_space, np.eye(3), Y), "one or two"),
        (partial(plot.logistic_forces, np.eye(3), Y), "two features"),
        (partial(plot.trajectories, {}), "solver returns"),
        (partial(plot.gan, None, X), "fit must be"),
    ],
)
def test_a_refusal_says_why_and_leaves_no_figure(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
    assert not pyplot.get_fignums()
