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
from tests.plot.legibility import faults

X, Y = [[1.0, 2.0], [2.0, -1.0], [-1.0, 1.0]], [1, 1, -1]
SHANNON, LOSS = fyfp.Shannon(), fyfp.get_loss("fp_logistic")


def gan_arguments():
    data = np.arange(10.0)
    return duality.GAN(data, hidden=[4]).fit(max_iter=1, rng=0), data


ARGUMENTS = {
    "conjugate": lambda: (np.exp,),
    "dual_cone": lambda: (X,),
    "gan": gan_arguments,
    "ladder": lambda: (SHANNON, 0),
    "link": lambda: (SHANNON,),
    "logistic_forces": lambda: (X, Y),
    "loss_areas": lambda: (SHANNON, 0, [0, 1]),
    "losses": lambda: (SHANNON, 0),
    "multiplier": lambda: (0, [0, 1]),
    "simplex_link": lambda: (SHANNON,),
    "simplex_loss": lambda: (LOSS, [1, 0, 0]),
    "soft_version_space": lambda: (X, Y),
    "subdifferential": lambda: (fyfp.SimplexQuadratic(),),
    "target_dependent": lambda: (SHANNON, 0, [0, 1]),
    "trajectories": lambda: (duality.extragradient(duality.Game.xy(), rate=0.1, max_iter=5),),
    "version_space": lambda: (X, Y),
}


@pytest.mark.filterwarnings(
    "error::UserWarning",  # That is how Matplotlib reports a missing glyph.
    "ignore::DeprecationWarning:(matplotlib|pyparsing)",  # Matplotlib 3.9 calls pyparsing by old names.
)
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


@pytest.mark.parametrize("font", [10, 18])
@pytest.mark.parametrize("name", plot.__all__)
def test_it_can_be_read_on_paper_and_in_a_lecture_hall(name, font):
    with matplotlib.rc_context({"font.size": font}):
        getattr(plot, name)(*ARGUMENTS[name]())
        assert faults(pyplot.gcf(), font) == []


def test_the_measure_of_legibility_sees_each_fault():
    with matplotlib.rc_context({"font.size": 18}):
        ax = plot.link(SHANNON)
        ax.legend(fontsize=9)
        ax.set_title("long " * 30)
        ax.text(0, 0.5, "Ω_y")
        ax.text(0, 0.5, "here")
        found = [fault.rpartition("' ")[2] for fault in faults(ax.figure, 18)]
    assert sorted(found) == ["is code", "is small", "leaves the figure", "overlaps 'here'"]


def test_long_texts_are_broken_to_fit_the_callers_panels():
    omega = fyfp.Scaled(fyfp.Tsallis(1.25), 0.5)
    with matplotlib.rc_context({"font.size": 18}):
        left, right = Figure((10, 6), layout="constrained").subplots(1, 2)
        plot.link(omega, SHANNON, ax=left)
        plot.losses(omega, [0.25, 0.25, 0.5], ax=right)
        assert faults(left.figure, 18) == []
    assert "y = (0.25, 0.25, 0.5)" in right.get_title()


@pytest.mark.parametrize(
    ("omega", "expected"),
    [
        (fyfp.Scaled(fyfp.Scaled(fyfp.Tsallis(1.5), 4), 0.5), "entmax (α = 1.5, temperature = 2)"),
        (fyfp.TargetDependent(fyfp.Quadratic(), 1.0), r"$\Omega_y$ of ½‖y‖²"),
        (fyfp.SimplexQuadratic(), "sparsemax"),
    ],
)
def test_a_regulariser_is_called_as_a_lecture_would_call_it(omega, expected):
    assert plot.link(omega).get_legend().get_texts()[0].get_text() == expected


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
        (partial(plot.ladder, SHANNON, 0, orders=3), "must list"),
        (partial(plot.ladder, SHANNON, 0, orders=[1]), "from 2 to"),
        (partial(plot.losses, SHANNON, np.eye(2)), "one example"),
        (partial(plot.losses, SHANNON, [0.5, 0.6]), "sum to 1"),
        (partial(plot.losses, fyfp.Tsallis(3), 0), "not a concave problem"),
        (partial(plot.losses, fyfp.Burg(), [1.0, 1.0]), "pass other scores"),
        (partial(plot.loss_areas, SHANNON, 0, [0, 0, 0]), "two classes"),
        (partial(plot.loss_areas, fyfp.Burg(), 1, 1), "not finite"),
        (partial(plot.subdifferential, SHANNON, xlim=(2, 3)), "domain runs from 0 to 1"),
        (partial(plot.target_dependent, fyfp.Quadratic(), [0, 0], [1, 1]), "single numbers"),
        (partial(plot.target_dependent, SHANNON, 0, [0, -np.inf]), "masked"),
        (partial(plot.multiplier, 1, [0, -np.inf]), "masked"),
        (partial(plot.multiplier, 1, [0, 1e20]), "Subtract"),
        (partial(plot.multiplier, 1, [0, 1], axes=[None]), "two panels"),
        (partial(plot.version_space, np.eye(3), Y), "one or two"),
        (partial(plot.logistic_forces, np.eye(3), Y), "two features"),
        (partial(plot.soft_version_space, np.eye(3), Y), "one or two"),
        (partial(plot.soft_version_space, X, Y, l2=0), "separable"),
        (partial(plot.dual_cone, np.eye(3)), "3 dimensions"),
        (partial(plot.trajectories, {}), "solver returns"),
        (partial(plot.gan, None, X), "fit must be"),
    ],
)
def test_a_refusal_says_why_and_leaves_no_figure(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
    assert not pyplot.get_fignums()
