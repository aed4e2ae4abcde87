"""Kernels on which a verdict is easily false, in either direction."""

import functools
import math

import numpy as np
import pytest

import fyfp

torch = pytest.importorskip("torch")
kernels = pytest.importorskip("validation.verdicts.kernels")
F = torch.nn.functional

certify = functools.partial(fyfp.testing.certify, max_classes=11, max_rows=10)
BCE = "binary_cross_entropy_with_logits"


def smoothing_that(crashes):
    def kernel(input, target, label_smoothing=0.0):
        if label_smoothing:
            crashes(target)
        return F.cross_entropy(input, target, label_smoothing=label_smoothing)

    return kernel


def internal_assert(target):
    assert target is None, "not supported"


@pytest.mark.parametrize(
    "crash",
    [lambda t: 1 - None, internal_assert, lambda t: t.long().softmax(0)],
    ids=["None", "assert", "Long"],
)
def test_no_refusal_is_read_into_an_error(crash):
    result = certify(smoothing_that(crash), "cross_entropy", regimes=["ordinary"])
    (fault,) = result.failures
    assert (fault.kind, fault.severity, fault.triggers) == ("exception", "gross", ("with smoothing",))


def test_a_bug_in_the_branch_for_soft_targets_fails():
    def kernel(input, target):
        return F.cross_entropy(input, tagret if target.is_floating_point() else target)  # noqa: F821

    (fault,) = certify(kernel, "cross_entropy", regimes=["ordinary"]).failures
    assert fault.diagnosis == "it raises NameError only with probability targets"
    assert 'skip=["soft"]' in fault.advice
    assert certify(kernel, "cross_entropy", regimes=["ordinary"], skip=["soft"])


def test_a_wrong_number_on_a_lone_row_fails():
    def kernel(input, target):
        return F.cross_entropy(input, target, reduction="sum") / len(input)

    result = certify(kernel, "cross_entropy", regimes=["ordinary"], skip=["soft"])
    assert any("a row with no batch axis" in fault.diagnosis for fault in result.failures)


@pytest.mark.parametrize("refuses", [False, True])
def test_a_second_backward_pass_is_right_or_refused(refuses):
    class Loss(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, t):
            ctx.g = (x.softmax(1) - F.one_hot(t, x.shape[1])) / len(x)
            return F.cross_entropy(x, t)

        @staticmethod
        def backward(ctx, upstream):
            if refuses and hasattr(ctx, "is_spent"):
                raise RuntimeError("the backward pass can run only once")
            ctx.is_spent = True
            return ctx.g.mul_(upstream), None

    result = certify(Loss.apply, "cross_entropy", regimes=["ordinary"], skip=["soft", "axes"])
    assert result.passed == refuses
    assert "a second backward pass" in (" ".join(result.unsupported) if refuses else result.diagnoses[0])


def test_a_result_is_held_to_the_format_that_it_comes_in():
    def kernel(x, t, narrow=torch.bfloat16):
        return F.cross_entropy(x.float(), t, reduction="none").to(narrow).float()

    how = {"dtype": "bfloat16", "regimes": ["ordinary"]}
    assert not certify(kernel, "cross_entropy", **how)
    assert certify(functools.partial(kernel, narrow=torch.float32), "cross_entropy", **how)


def test_a_jax_function_that_also_takes_numpy_arrays_has_its_gradient_tried():
    jax, optax = pytest.importorskip("jax"), pytest.importorskip("optax")

    def kernel(x, t):
        return optax.losses.squared_error(jax.lax.stop_gradient(x), t).sum(-1) / 2

    result = certify(kernel, "fy_squared", regimes=["near_optimum"], skip=["axes"])
    assert result.diagnoses[0].startswith("the gradient is always 0")


@pytest.mark.parametrize("is_faulty", [False, True])
def test_compiled_code_is_judged_however_often_it_is_compiled(is_faulty):
    def backend(graph, _):
        return lambda *inputs: [x * (1.05 if is_faulty else 1) for x in graph(*inputs)]

    kernel = torch.compile(
        lambda x: x.float().softmax(-1).to(x.dtype), backend=backend, fullgraph=True, dynamic=False
    )
    for dtype in ("float32", "bfloat16"):
        result = certify(kernel, "softmax", dtype=dtype, regimes=["ordinary", "ties"], stop_early=True)
        assert result.passed != is_faulty, result
        assert all(fault.kind == "wrong" for fault in result.failures)


def test_the_schema_of_a_custom_operator_is_read():
    @torch.library.custom_op("fyfp_tests::loss", mutates_args=())
    def loss(input: torch.Tensor, target: torch.Tensor, label_smoothing: float = 0.0) -> torch.Tensor:
        return F.cross_entropy(input, target, label_smoothing=label_smoothing / 2)

    for kernel in (loss, torch.ops.fyfp_tests.loss):
        result = certify(kernel, "cross_entropy", regimes=["ordinary"], skip=["gradient"])
        assert result.diagnoses == ("the value is wrong only with smoothing",)


def test_an_option_may_have_another_name_and_one_that_was_not_varied_is_named():
    def kernel(input, target, smoothing=0.0, **kwargs):
        return F.cross_entropy(input, target, label_smoothing=smoothing / 2)

    unaware = certify(kernel, "cross_entropy", regimes=["ordinary"])
    assert "smoothing, **kwargs, which were not varied" in str(unaware)
    told = certify(kernel, "cross_entropy", regimes=["ordinary"], names={"label_smoothing": "smoothing"})
    assert told.diagnoses == ("the value is wrong only with smoothing",)
    assert "smoothing=" in told.failures[0].reproducer


@pytest.mark.parametrize("seed", range(12))
def test_every_option_meets_every_regime(seed):
    def kernel(input, target, pos_weight=None):
        if pos_weight is None:
            return F.binary_cross_entropy_with_logits(input, target, reduction="none")
        return (1 - target) * input + (1 + (pos_weight - 1) * target) * torch.log1p(torch.exp(-input))

    result = certify(kernel, BCE, seed=seed, regimes=["large"], skip=["gradient"])
    assert any("with pos_weight" in text and "infinite" in text for text in result.diagnoses)


def test_a_total_that_overflows_float16_is_found():
    def kernel(x):
        top = x.amax(-1, keepdim=True)
        total = (x - top).float().exp().sum(-1)
        return (torch.where(total > 65504, math.inf, total).log() + top[..., 0]).to(x.dtype)

    result = fyfp.testing.certify(kernel, "logsumexp", dtype="float16", regimes=["ties"], skip=["gradient"])
    assert result.diagnoses[0].startswith("the value is infinite only above")


def test_a_row_of_nothing_but_masks_has_a_logsumexp():
    def kernel(x):
        top = x.amax(-1).detach()
        return top + (x - top[..., None]).exp().sum(-1).log()

    assert fyfp.reference.logsumexp([[-np.inf, -np.inf], [0, -np.inf]]).tolist() == [-np.inf, 0]
    assert certify(kernel, "logsumexp").diagnoses == ("the value is NaN only on masks",)


def test_the_traits_tell_practical_kernels_apart():
    def subtracted(x):
        return x - x.logsumexp(-1, keepdim=True)

    assert certify(torch.log_softmax, "log_softmax").traits == {
        "masks": True,
        "offset": True,
        "digits": False,
    }
    assert certify(subtracted, "log_softmax").traits == {"masks": True, "offset": False, "digits": False}
    assert certify(torch.log_softmax, "log_softmax", require=["masks", "offset"])
    assert not certify(subtracted, "log_softmax", require=["offset"])
    assert certify(F.kl_div, "kl_div").traits["offset"] is None


def test_nan_on_masks_passes_only_where_pytorch_has_it_too():
    def dense(x, t):
        return -(t * x.log_softmax(1)).sum(1)

    def safe(x, t):
        return -torch.where(t > 0, t * x.log_softmax(1), 0).sum(1)

    how = {"skip": ["hard", "axes"], "regimes": ["masked"]}
    result = certify(dense, "cross_entropy", **how)
    assert result.passed
    assert "masks: no" in str(result).splitlines()[0]
    assert certify(safe, "cross_entropy", **how).traits["masks"]
    assert not certify(dense, "cross_entropy", require=["masks"], **how)

    def one_hot(x, t):
        return dense(x, F.one_hot(t, x.shape[1]))

    assert not certify(one_hot, "cross_entropy", skip=["soft", "axes"], regimes=["masked"])


def test_a_part_of_the_plan_earns_no_more_than_it_shows():
    assert certify(F.cross_entropy, "cross_entropy", regimes=["ordinary"], options=()).grade == "practical"
    exact = fyfp.reference.softmax
    asked = certify(exact, "softmax", regimes=["ordinary"], grade="careful")
    assert (asked.passed, asked.grade) == (False, "practical")


def test_a_positional_parameter_is_never_an_option():
    def ligers_order(input, weight, target):
        return F.cross_entropy(F.linear(input, weight), target)

    assert certify(torch.nn.PoissonNLLLoss(), "poisson_nll_loss")
    assert certify(ligers_order, "linear_cross_entropy", regimes=["ordinary"], skip=["axes"])


def test_row_sums_are_accepted():
    optax = pytest.importorskip("optax")
    result = certify(optax.losses.kl_divergence, "kl_div", regimes=["ordinary", "confident"], skip=["axes"])
    assert result.passed, result
    assert not certify(lambda x, t: F.kl_div(x, t, reduction="none").mean(-1), "kl_div", regimes=["ordinary"])


def test_modules_of_other_libraries_and_of_images():
    entmax = pytest.importorskip("entmax")
    result = certify(entmax.SparsemaxLoss(), "fy_sparsemax", skip=["soft"], regimes=["ordinary", "confident"])
    assert result.passed, result
    module = torch.nn.BCEWithLogitsLoss(pos_weight=torch.tensor([0.5, 2, 3]).view(3, 1, 1))
    assert certify(module, BCE)


def test_a_device_may_be_a_number():
    optax = pytest.importorskip("optax")
    assert certify(
        optax.losses.sigmoid_binary_cross_entropy, BCE, device=0, regimes=["near_optimum"], skip=["axes"]
    )


def test_a_contract_takes_a_line():
    def picky(input, target, label_smoothing=0.0):
        if label_smoothing == 1 or (target.is_floating_point() and (target.sum(1) - 1).abs().max() > 1e-3):
            raise ValueError
        return F.cross_entropy(input, target, label_smoothing=label_smoothing)

    result = certify(picky, "cross_entropy", skip=["axes"])
    assert set(result.diagnoses) == {
        "it raises ValueError with label_smoothing=1.0",
        "it raises ValueError with probability targets, where the target does not sum to 1",
    }
    assert certify(
        picky, "cross_entropy", skip=["axes"], targets="normalised", ranges={"label_smoothing": (0, 0.9)}
    )

    def binary(x, t):
        return torch.where(t == 1, F.softplus(-x, threshold=40), F.softplus(x, threshold=40))

    assert not certify(binary, BCE, regimes=["ordinary"])
    assert certify(binary, BCE, skip=["soft"]).cases == certify(binary, BCE, targets="binary").cases > 0
    assert certify(binary, BCE, targets="binary")


def test_a_tiny_absolute_error_is_slight_and_atol_allows_it():
    def kernel(input, target):
        return target * (target.clamp(min=1e-20).log() - input)

    how = {"regimes": ["tiny_target"], "skip": ["gradient"]}
    assert [fault.severity for fault in certify(kernel, "kl_div", **how).failures] == ["slight"]
    assert certify(kernel, "kl_div", atol=1e-30, **how)


@pytest.mark.parametrize("skip", ["hard", "soft", "axes", "layouts", "gradient", "masked"])
def test_a_kernel_never_gets_what_was_ruled_out(skip):
    seen = set()

    def kernel(input, target, label_smoothing=0.0):
        seen.add("soft" if target.is_floating_point() else "hard")
        has = {"axes": input.ndim != 2, "layouts": not input.is_contiguous(), "gradient": input.requires_grad}
        seen.update(name for name, is_so in (has | {"masked": input.isinf().any()}).items() if is_so)
        return F.cross_entropy(
            input.softmax(min(input.ndim - 1, 1)).log(), target, label_smoothing=label_smoothing / 2
        )

    regimes = None if skip == "masked" else ["ordinary", "masked"]  # Any regime might hold a mask.
    assert not certify(kernel, "cross_entropy", skip=[skip], regimes=regimes)
    assert seen == {"hard", "soft", "axes", "layouts", "gradient", "masked"} - {skip}


def test_an_argument_stays_in_its_range():
    seen = []

    def kernel(x):
        seen.append(x.detach().abs().max())
        return x.exp() / x.exp().sum(-1, keepdim=True)

    assert certify(kernel, "softmax", ranges={"input": (-30, 30.1)})
    assert 30 <= max(seen) <= 30.1


def test_an_error_that_spoils_the_device_is_not_shrunk():
    state = {"is_spoiled": False}

    def kernel(x):
        state["is_spoiled"] |= x.shape[-1] > 64
        if state["is_spoiled"]:
            raise RuntimeError("an illegal memory access")
        return x.softmax(-1)

    result = certify(kernel, "softmax", max_classes=200)
    (fault,) = result.failures
    assert fault.arguments["input"].shape[-1] == 65
    assert "nothing more was tried" in str(result)


def test_a_function_that_lacks_an_argument_is_refused():
    with pytest.raises(TypeError, match=r"takes \(x\), but cross_entropy is called with \(input, target\)"):
        certify(lambda x: torch.log_softmax(x, 1), "cross_entropy")
    with pytest.raises(TypeError, match="needs 'scale'"):
        certify(lambda x, t, scale: scale * F.cross_entropy(x, t), "cross_entropy")


def test_a_zero_in_the_target_and_a_wrong_sign_are_named():
    how = {"regimes": ["ordinary"], "skip": ["gradient"]}
    assert certify(lambda x, t: t * (t.log() - x), "kl_div", **how).diagnoses == (
        "the value is NaN only where a target is 0",
    )
    assert certify(lambda x, t: -F.kl_div(x, t), "kl_div", **how).diagnoses == (
        "the value has the wrong sign",
    )


def test_each_of_three_faults_is_named():
    def kernel(input, target, ignore_index=-100):
        if ignore_index == 255:
            raise KeyError(ignore_index)
        return F.nll_loss(input.softmax(1).log(), target, ignore_index=ignore_index, reduction="sum") / len(
            input
        )

    result = certify(kernel, "cross_entropy", skip=["soft", "axes"])
    assert "it raises KeyError only with ignore_index=255" in result.diagnoses
    assert any(
        text.startswith("the value is wrong") and "an ignored row" in text for text in result.diagnoses
    )
    assert len(result.failures) == 3
    (of_the_logarithm,) = (fault for fault in result.failures if "log_softmax" in fault.advice)
    assert "the gradient is NaN on masks" in of_the_logarithm.detail  # Not "only": large scores do it too.
    assert sum(fault.checks for fault in result.failures) == result._report.sections[0].failures


@pytest.mark.parametrize(
    "faults",
    [
        {"1% off": "value is", "upstream's size": "an upstream gradient below 0"},
        {"float16 sum": "on ordinary rows", "mean unweighted": "with weights"},
        {
            "z-loss not in backward": "a z-loss",
            "cap not in backward": "a soft cap",
            "strides ignored": "inputs",
        },
        {
            "smoothing over k - 1": "smoothing",
            "shared buffer": "another call",
            "no maximum": "on large scores",
        },
    ],
    ids=" + ".join,
)
def test_faults_do_not_hide_each_other(faults):
    result = certify(kernels.cross_entropy(*faults), "cross_entropy", regimes=["ordinary", "large"])
    assert [words for words in faults.values() if not any(words in text for text in result.diagnoses)] == []
    ranks = [(["slight", "serious", "gross"].index(f.severity), f.excess) for f in result.failures]
    assert ranks == sorted(ranks, reverse=True)


def test_the_input_that_is_shown_is_as_bad_as_the_worst():
    result = certify(kernels.cross_entropy("p rounded"), "cross_entropy", dtype="bfloat16", options=())
    fault = result.failures[0]
    x, t = (torch.tensor(fault.arguments[name]) for name in ("input", "target"))
    x = x.bfloat16().requires_grad_()
    upstream = torch.tensor(fault.arguments["upstream"]).bfloat16()
    (gradient,) = torch.autograd.grad(kernels.cross_entropy("p rounded")(x, t), x, upstream)
    shown = fyfp.testing.measure(gradient, "cross_entropy", x, t, upstream=upstream)
    assert fault.excess > 30
    assert shown.worst >= min(fault.excess, 1000) / 2
