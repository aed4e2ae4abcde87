"""Certify someone's kernel: read how to call it, and put it on trial."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from fyfp.losses import Loss
from fyfp.testing._arguments import one_of
from fyfp.testing._budgets.precision import precision_of
from fyfp.testing._calling import probe
from fyfp.testing._calling.adapters import Adapter
from fyfp.testing._calling.example import Example
from fyfp.testing._calling.frameworks import FRAMEWORKS, NumPy
from fyfp.testing._calling.kernel import Kernel, staying_here
from fyfp.testing._calling.signature import Options, name_of, read_signature
from fyfp.testing._cases.plan import MOST_CLASSES, MOST_ROWS, Plan
from fyfp.testing._doors import formulas
from fyfp.testing._doors.check import adapted
from fyfp.testing._doors.contract import Contract
from fyfp.testing._judge.comparison import TRAITS, Standard
from fyfp.testing._judge.result import Certificate
from fyfp.testing._judge.trial import Trial
from fyfp.testing._subjects import is_formula, subject_of


def certify(
    fn: Callable[..., Any],
    loss: str | Loss | Callable[..., Any] | None = None,
    *,
    example: Any = None,
    kinds: Mapping[str, str] | None = None,
    wrt: Collection[str] | None = None,
    dtype: Any = None,
    framework: str | None = None,
    device: Any = None,
    grade: str = "practical",
    require: Collection[str] = (),
    atol: float = 0.0,
    options: Options = None,
    names: Mapping[str, str] | None = None,
    ranges: Mapping[str, Sequence[float]] | None = None,
    targets: str = "dense",
    compute: Any = None,
    products: str | None = None,
    seed: int = 0,
    target_gradient: bool = False,
    second_derivative: bool = False,
    max_classes: int = MOST_CLASSES,
    max_rows: int = MOST_ROWS,
    regimes: Collection[str] | None = None,
    skip: Collection[str] = (),
    quantity: str = "value",
    with_omega: bool = True,
    stop_early: bool = False,
    name: str | None = None,
    **parameters: Any,
) -> Certificate:
    """Test a kernel and its gradient against the exact answers, on the inputs that break kernels.

    Parameters
    ----------
    fn : callable
        The kernel, in PyTorch, JAX or NumPy. It may be a module, a partial or a compiled function.
    loss : callable, str or Loss, optional
        What `fn` computes. Either a plain formula with the same arguments; or the name of a function of
        `fyfp.reference`, such as ``"cross_entropy"``; or a loss of fyfp's, such as ``"fy_sparsemax"``. With
        a name, the call is ``fn(input, target, **options)``, or ``fn(input, **options)`` for a link. With
        none of them, `fn` is held to its own meaning in real numbers. ``formula=`` means the same.
    example : tuple or mapping
        The arguments of one ordinary call, by position or by name. The cases are made from it, and how it is
        read is printed. With the name of a loss, it only gives the dtype, the framework and the device.
    kinds : mapping, optional
        What an array of the example holds, where the guess is wrong: ``"scores"``, ``"probabilities"``,
        ``"log_probabilities"``, ``"positive"``, ``"unit"``, ``"binary"``, ``"indices"``, ``"mask"``,
        ``"real"``, ``"negative"``, ``"counts"``, ``"weights"``, ``"one_hot"``, ``"cosines"``,
        ``"boxes"``, ``"increasing"`` or ``"choices"``.
    wrt : collection of str, optional
        The arrays of the example whose gradients are checked. By default, those that require one, or else
        all that hold real numbers. A module's parameters count too.
    dtype : str or dtype, optional
        Of the inputs and the results: float32, float64, float16 or bfloat16. By default that of the example,
        or else float32.
    framework : {"torch", "jax", "numpy"}, optional
        By default that of the example, or else the one whose arrays `fn` takes.
    device : str, int or device, optional
        Such as ``"cuda"`` or ``"gpu:1"``, in the framework's own words. By default that of the example.
    grade : {"practical", "careful", "exact"}
        The grade that passes. The result gives the grade reached, whichever is asked for.
    require : collection of {"masks", "offset", "digits"}
        Traits that it must have too: it is right with scores of −∞, a common offset costs it no digits, and
        small answers keep their relative accuracy.
    atol : float
        An absolute error that is allowed besides the budget, such as that of a documented epsilon.
    options : collection of str, or mapping, optional
        The options to try, in place of those that the signature of `fn` names. A mapping gives each a list
        of values to try, or one value. A formula gets the same keywords as `fn`.
    names : mapping, optional
        What `fn` calls an option, as in ``{"label_smoothing": "smoothing"}``.
    ranges : mapping, optional
        The least and the greatest value that an argument or an option is meant to have.
    targets : {"dense", "normalised", "hard", "binary"}
        Try any targets; only those that sum to 1; or only hard labels, which the last two both mean.
    compute : str or dtype, optional
        The format that `fn` may compute in. By default it is `dtype`, or float32 for a 16-bit one.
    products : {"tf32", "bfloat16", "float16"}, optional
        The factors of each product of matrices may be rounded to this format, as accelerators do.
    seed : int
        Draws the cases.
    target_gradient, second_derivative : bool
        Also check the gradient in a floating target, or a Hessian product in the input.
    max_classes, max_rows : int
        Leave out longer rows, or larger batches. The usual 10 rows of 11 classes always stay.
    regimes : collection of str, optional
        Check only these.
    skip : collection of str
        What `fn` is not meant to have or to take, and never gets: ``"gradient"``, ``"hard"``, ``"soft"``,
        ``"axes"``, ``"layouts"`` or a regime. The result lists it as not tried.
    quantity : {"value", "grad", "link"}
        For a loss of fyfp's, what `fn` returns.
    with_omega : bool
        For a loss of fyfp's, False if `fn` leaves out Ω(y), as a cross-entropy does.
    stop_early : bool
        Stop at the first fault. The grade is then "none" unless it is known.
    name : str, optional
        What the report calls `fn`.
    **parameters
        Options that hold in every call, such as ``alpha=1.25``, or ``reduction="sum"`` for a function that
        always sums. Those that its signature names are passed to it.

    Examples
    --------
    >>> def softmax(x):
    ...     return np.exp(x) / np.exp(x).sum(axis=-1, keepdims=True)
    >>> result = fyfp.testing.certify(softmax, "softmax", max_classes=100)
    >>> result.passed, result.grade
    (False, 'none')
    >>> result.failures[0].severity, result.diagnoses[0]
    ('gross', 'the value is NaN only on large scores')
    """
    if not callable(fn):
        raise TypeError(f"fn must be callable, not {fn!r}. The function comes first: certify(fn, loss).")
    if isinstance(fn, type):
        raise TypeError(f"fn is the class {fn.__name__}. Give an instance, or its `apply` if it has one.")
    if framework is not None:
        one_of("framework", framework, FRAMEWORKS)
    loss = parameters.pop("formula", None) if loss is None else loss
    if example is not None and isinstance(loss, str | Loss):
        given = Example(fn, example if isinstance(example, tuple | list) else [example], {}, dtype)
        dtype, framework = given.precision.name, framework or given.framework
        device = given.device if device is None else device
    contract = Contract(seed, skip, targets, regimes, ranges or {}, max_classes, max_rows)
    extras, facts = ("target",) * bool(target_gradient) + ("second",) * bool(second_derivative), {}
    precision = precision_of("float32" if dtype is None else dtype)
    Standard.of(precision.name, compute, grade, require, atol, products)  # It refuses a slip early.
    with staying_here():
        if not isinstance(loss, str | Loss) and is_formula(loss, example):
            _refuse("an example", names=names, quantity=quantity != "value", with_omega=not with_omega)
            formula = formulas.formula_of(
                fn, loss, example, dtype=dtype, options=options, kinds=kinds, wrt=wrt, keywords=parameters
            )
            kernel, plan, untried = formulas.settled(fn, formula, contract, framework, device, extras)
            facts["example"] = formulas.show(formula, plan)
        elif isinstance(fn, Adapter):
            _refuse(
                "an adapter",
                device=device not in (None, "cpu"),
                options=options,
                names=names,
                kinds=kinds,
                wrt=wrt,
            )
            _refuse("an adapter", target_gradient=target_gradient, second_derivative=second_derivative)
            kernel, plan = adapted(fn, loss, quantity, with_omega, parameters, contract, precision)
            untried = contract.untried(plan)
        else:
            _refuse("a name", kinds=kinds, wrt=wrt)
            subject = subject_of(loss, quantity, with_omega, **parameters).judged_in(precision)
            signature = read_signature(fn, subject, options, names)
            kernel = Kernel(
                fn, signature, NumPy("cpu" if device is None else device), precision, extras=extras
            )
            kernel, plan, untried = _settled(kernel, contract, framework)
    standard = Standard.of(kernel.precision.name, compute, grade, require, atol, products)
    for trait in standard.require:
        if plan.regimes is not None and not set(TRAITS[trait]) & set(plan.regimes):
            raise ValueError(f"require has {trait!r}, but the regime {TRAITS[trait][0]!r} is left out")
    trial = Trial(kernel, plan, standard, insists=options is not None)
    trial.untried |= dict.fromkeys(untried)
    return trial.run(name_of(kernel.fn) if name is None else str(name), facts, stop_early=stop_early)


def _refuse(way: str, **given: Any) -> None:
    if unused := [name for name, x in given.items() if x]:
        raise TypeError(f"{unused[0]}= has no meaning with {way}")


def _settled(kernel: Kernel, contract: Contract, framework: str | None) -> tuple[Kernel, Plan, list[str]]:
    """The kernel and the plan after a few small calls, and what will not be tried."""
    signature, subject = kernel.signature, kernel.subject
    if "target" in kernel.extras and "target" not in subject.arguments:
        raise ValueError(f"{subject.name} has no target, so target_gradient=True asks for nothing")
    plan = contract.plan(signature, kernel.precision)
    probe.check_options(plan)
    is_compiled = probe.is_compiled()
    kernel = probe.with_framework(kernel, plan, framework)
    kernel.framework.check_device()
    if kernel.extras and not (kernel.differentiates and plan.gradients):
        raise ValueError("derivatives were asked for, but fn is NumPy's or its gradient is skipped")
    kernel = probe.with_reduction(kernel, plan)
    plan, not_taken = probe.narrowed(kernel, replace(plan, subject=kernel.subject))

    untried = []
    if signature.unvaried:
        untried.append(f"its parameters {', '.join(signature.unvaried)}, which were not varied")
    untried += not_taken + contract.untried(plan)
    if absent := [option for option in subject.choices if option not in {*signature.choices, *subject.fixed}]:
        untried.append(f"the options {', '.join(absent)}")
    return kernel, probe.fitted(kernel, plan, untried, is_compiled()), untried
