"""Convex duality at work: conjugates, cones, dual logistic regression, games, two-sample tests and GANs."""

from fyfp.duality._cone import Cone
from fyfp.duality._cone_margin import MaxMargin
from fyfp.duality._conjugate import Conjugate, SupportingLine, conjugate, in_epigraph
from fyfp.duality._conjugate_check import ConjugateCheck, check_conjugate
from fyfp.duality._conjugate_discrete import biconjugate, legendre_transform
from fyfp.duality._conjugate_pairs import ConjugatePair, conjugate_pairs
from fyfp.duality._contrast import Contrast, regression_contrast, wasserstein_contrast
from fyfp.duality._divergence import (
    DivergenceEstimate,
    conditional_mutual_information,
    js_divergence,
    kl_divergence,
    mutual_information,
)
from fyfp.duality._divergence_discrete import discrete_js, discrete_kl
from fyfp.duality._game import Game
from fyfp.duality._gan import GAN, GANFit
from fyfp.duality._gan_modes import GANDiagnostics
from fyfp.duality._logistic import LogisticProblem
from fyfp.duality._logistic_fit import LogisticFit, fit_logistic_dual
from fyfp.duality._mixing import mixing
from fyfp.duality._saddle import descent_ascent, extragradient
from fyfp.duality._saddle_run import SaddleResult, Trajectory
from fyfp.duality._sample_tests import SampleTestResult, independence_test, two_sample_test
from fyfp.duality._sample_tests_conditional import conditional_independence_test, conditional_two_sample_test
from fyfp.duality._version_space import VersionSpace

__all__ = [
    "GAN",
    "Cone",
    "Conjugate",
    "ConjugateCheck",
    "ConjugatePair",
    "Contrast",
    "DivergenceEstimate",
    "GANDiagnostics",
    "GANFit",
    "Game",
    "LogisticFit",
    "LogisticProblem",
    "MaxMargin",
    "SaddleResult",
    "SampleTestResult",
    "SupportingLine",
    "Trajectory",
    "VersionSpace",
    "biconjugate",
    "check_conjugate",
    "conditional_independence_test",
    "conditional_mutual_information",
    "conditional_two_sample_test",
    "conjugate",
    "conjugate_pairs",
    "descent_ascent",
    "discrete_js",
    "discrete_kl",
    "extragradient",
    "fit_logistic_dual",
    "in_epigraph",
    "independence_test",
    "js_divergence",
    "kl_divergence",
    "legendre_transform",
    "mixing",
    "mutual_information",
    "regression_contrast",
    "two_sample_test",
    "wasserstein_contrast",
]
