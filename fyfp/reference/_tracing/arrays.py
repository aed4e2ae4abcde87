"""Stand-ins for NumPy's arrays, to which NumPy hands each of its functions."""

import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from fyfp.reference._graph import decisions
from fyfp.reference._graph.functions import whole_part, with_items
from fyfp.reference._graph.node import Node, UnsupportedError, as_node, function_of
from fyfp.reference._graph.structural import broadcast_to, moved, reshape, scatter, where
from fyfp.reference._tracing.lines import users_line
from fyfp.reference._tracing.steps import Step, Steps, leaves_of, map_leaves

_METHODS = {"sum", "mean", "max", "min", "prod", "var", "std", "cumsum", "cumprod", "any", "all", "nonzero"}
_METHODS |= {"argmax", "argmin", "argsort", "clip", "dot", "round", "trace"}
_METHODS |= {"take", "repeat", "squeeze", "swapaxes", "ravel", "diagonal"}
# Their results may share the memory of their first argument.
_VIEWS: set[Any] = {np.reshape, np.ravel, np.squeeze, np.expand_dims, np.atleast_1d, np.atleast_2d, np.flip}
_VIEWS |= {np.transpose, np.matrix_transpose, np.moveaxis, np.swapaxes, np.diagonal, np.diag, np.broadcast_to}
_VIEWS |= {np.split, np.array_split}


def standing_in(x: Any, steps: Steps) -> Any:
    """For a copy of an array of constants. Anything else stays as it is."""
    if type(x) is not np.ndarray and not isinstance(x, np.generic):
        return x
    if x.dtype.kind in "biu":
        return Integers.of(np.array(x), steps)
    if x.dtype.kind == "f" or "float" in x.dtype.name:
        return Traced(as_node(np.array(x)), x.dtype, steps, is_scalar=isinstance(x, np.generic))
    return x


def unwrapped(x: Any) -> Any:
    return x.node if isinstance(x, Traced) else np.asarray(x) if isinstance(x, Integers) else x


def call(steps: Steps, key: Any, arguments: Any, options: Any, dtype: Any = None) -> Any:
    """The function that `key` names, on stand-ins. The result has the widest of their formats by default."""
    given = [
        x.dtype for x in leaves_of((arguments, options)) if isinstance(x, Traced | np.ndarray | np.generic)
    ]
    floats = [each for each in given if each.kind not in "biu"]
    widest = max(floats, key=lambda each: each.itemsize, default=np.float64)
    dtype = np.dtype(options.get("dtype") or dtype or widest)
    function, name = function_of(key), getattr(key[0] if isinstance(key, tuple) else key, "__name__", key)
    try:
        result = function(*map_leaves(unwrapped, arguments), **map_leaves(unwrapped, options))
    except TypeError as error:
        raise UnsupportedError(f"{name} with these arguments ({error})") from None

    def wrap(x: Any) -> Any:
        if not isinstance(x, Node):
            return standing_in(x, steps)
        if dtype.kind in "biuc":
            raise UnsupportedError(f"{name} of floats with dtype={dtype}")
        steps.add(lambda: Step(x, str(name), users_line(), dtype.name))
        return Traced(x, dtype, steps, is_scalar=not x.ndim)

    return map_leaves(wrap, result)


class Integers(np.ndarray):
    """Integers or booleans. NumPy works with them as ever, until it would make floats of them."""

    steps: Steps

    @classmethod
    def of(cls, array: Any, steps: Steps) -> "Integers":
        integers = np.asarray(array).view(cls)
        integers.steps = steps
        return integers

    def __array_finalize__(self, source: Any) -> None:
        self.steps = source.steps if isinstance(source, Integers) else Steps()

    def _apply(self, key: Any, function: Callable[..., Any], arguments: Any, options: Any) -> Any:
        if any(isinstance(x, Traced) for x in leaves_of((arguments, options))):
            return NotImplemented
        with np.errstate(all="ignore"):
            result = function(*map_leaves(unwrapped, arguments), **map_leaves(unwrapped, options))
        arrays = [x for x in leaves_of(result) if isinstance(x, np.ndarray | np.generic)]
        if all(x.dtype.kind in "biu" for x in arrays):
            return map_leaves(self._kept, result)
        if "out" in options or (isinstance(key, tuple) and key[1] == "at"):
            raise UnsupportedError("a result that is written into a plain array")
        is_choice = key is np.where
        nodes = [x if is_choice and not i else map_leaves(self._as_real, x) for i, x in enumerate(arguments)]
        return call(self.steps, key, nodes, options, arrays[0].dtype)

    def _kept(self, x: Any) -> Any:
        return Integers.of(x, self.steps) if isinstance(x, np.ndarray | np.generic) else x

    @staticmethod
    def _as_real(x: Any) -> Any:
        return as_node(np.array(x)) if isinstance(x, Integers) else x

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        key = ufunc if method == "__call__" else (ufunc, method)
        return self._apply(key, getattr(ufunc, method), inputs, options)

    def __array_function__(self, function: Any, _types: Any, arguments: Any, options: Any) -> Any:
        return self._apply(function, function, arguments, options)

    def __getitem__(self, index: Any) -> Any:
        return self._kept(np.asarray(self)[index])

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(self.item())  # It may stand for one of NumPy's scalars.

    def astype(self, dtype: Any, *arguments: Any, **options: Any) -> Any:
        if np.dtype(dtype).kind in "biu":
            return super().astype(dtype, *arguments, **options)
        return Traced(as_node(np.array(self)), dtype, self.steps)

    mean, var, std, dot = (functools.partialmethod(f) for f in (np.mean, np.var, np.std, np.dot))


class Traced(NDArrayOperatorsMixin):
    """An array of floats, which can be changed in place unless it stands for one of NumPy's scalars.

    A view reads its base through a function, and writes to the places that this function picks.
    """

    def __init__(self, node: Node, dtype: Any, steps: Steps, *, is_scalar: bool = False) -> None:
        self._node, self.dtype, self._steps, self._is_scalar = node, np.dtype(dtype), steps, is_scalar
        self._base: Traced | None = None
        self._view: Callable[[Any], Any] = np.asarray
        self._seen: Node | None = None  # The base's node, when this one was read from it.

    @property
    def node(self) -> Node:
        if self._base is not None and self._base.node is not self._seen:
            self._node, self._seen = self._view(self._base.node), self._base.node
        return self._node

    @functools.cached_property
    def _layout(self) -> Any:
        """An array that lies in memory as this one would. NumPy's own rules then tell a view from a copy."""
        return np.empty(self.shape, bool) if self._base is None else self._view(self._base._layout)

    def _viewed(self, view: Callable[[Any], Any]) -> Any:
        layout = view(self._layout)
        if isinstance(layout, list | tuple):
            return [self._viewed(lambda x, i=i: view(x)[i]) for i in range(len(layout))]  # type: ignore[misc]
        result = Traced(view(self.node), self.dtype, self._steps, is_scalar=isinstance(layout, np.generic))
        if np.may_share_memory(layout, self._layout) and not self._is_scalar:
            result._base, result._view, result._seen = self, view, self.node
        return result

    def _assign(self, values: Any) -> None:
        values = unwrapped(values)
        node = as_node(np.array(values) if isinstance(values, np.ndarray) else values)
        if self._base is None:
            self._node = broadcast_to(node, self.shape)
        else:
            places = self._view(np.arange(self._base.size).reshape(self._base.shape))
            self._base._assign(reshape(with_items(np.ravel(self._base.node), places, node), self._base.shape))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method == "at" and ufunc is np.add and isinstance(inputs[0], Traced):
            target, index, terms = inputs
            places = np.arange(target.size).reshape(target.shape)[index]
            return target._assign(target.node + scatter(unwrapped(terms), places, target.shape))
        (out,), chosen = options.pop("out", [None]), True
        if method != "__call__":
            result = call(self._steps, (ufunc, method), inputs, options)
        else:
            chosen, dtype = options.pop("where", True), options.pop("dtype", None)
            result = call(self._steps, ufunc, inputs, options)
            result = result if dtype is None else result.astype(dtype)
        return _put(result, out, chosen)

    def __array_function__(self, function: Any, _types: Any, arguments: Any, options: Any) -> Any:
        if function is np.result_type:
            return np.result_type(*(getattr(x, "dtype", x) for x in arguments))
        if function in _IN_PLACE:
            return _IN_PLACE[function](*arguments, **options)
        if function in _VIEWS and arguments and arguments[0] is self:
            rest, options = map_leaves(unwrapped, (arguments[1:], options))
            try:
                return self._viewed(lambda x: function(x, *rest, **options))
            except TypeError as error:
                raise UnsupportedError(f"{function.__name__} with these arguments ({error})") from None
        options = dict(options)
        out = options.pop("out", None)
        if function is np.nan_to_num and len(arguments) == 1:
            import ml_dtypes  # It takes a second.

            largest = float(ml_dtypes.finfo(self.dtype).max)
            options = {"posinf": largest, "neginf": -largest} | options
            out = None if options.pop("copy", True) else self
        return _put(call(self._steps, function, arguments, options), out)

    def __getitem__(self, index: Any) -> Any:
        index = tuple(map(_index, index)) if isinstance(index, tuple) else _index(index)
        return self._viewed(operator.itemgetter(index))

    def __setitem__(self, index: Any, values: Any) -> None:
        self._assign(with_items(self.node, index, unwrapped(values)))

    def __getattr__(self, name: str) -> Any:
        if name in _METHODS:
            return functools.partial(getattr(np, name), self)
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"an array has no attribute {name!r}")
        raise UnsupportedError(f"ndarray.{name}")

    shape = property(lambda self: self._node.shape)
    ndim = property(lambda self: self._node.ndim)
    size = property(lambda self: self._node.size)
    T = property(lambda self: np.transpose(self))
    mT = property(lambda self: np.matrix_transpose(self))

    def reshape(self, *shape: Any) -> Any:
        return self.__array_function__(np.reshape, (), (self, shape[0] if len(shape) == 1 else shape), {})

    def transpose(self, *axes: Any) -> Any:
        return self.__array_function__(
            np.transpose, (), (self, axes[0] if len(axes) == 1 else axes or None), {}
        )

    def copy(self) -> "Traced":
        return Traced(self.node, self.dtype, self._steps, is_scalar=self._is_scalar)

    def flatten(self) -> Any:
        return self.copy().reshape(-1)

    def fill(self, value: Any) -> None:
        self._assign(value)

    def item(self) -> "Traced":
        return Traced(reshape(self.node, ()), np.float64, self._steps, is_scalar=True)

    def astype(self, dtype: Any, copy: bool = True) -> Any:
        """Between floats, a cast changes nothing."""
        dtype = np.dtype(dtype)
        if dtype.kind in "biu":
            whole = self.node != 0 if dtype.kind == "b" else whole_part(self.node)
            return Integers.of(np.array(whole, dtype), self._steps)
        if dtype.kind not in "fV":
            raise UnsupportedError(f"a cast to {dtype}")
        if dtype == self.dtype and not copy:
            return self
        self._steps.add(lambda: Step(self.node, "astype", users_line(), dtype.name))
        return Traced(self.node, dtype, self._steps, is_scalar=self._is_scalar)

    def __len__(self) -> int:
        return len(self._node)

    def __iter__(self) -> Iterator["Traced"]:
        return (self[i] for i in range(len(self)))

    def __bool__(self) -> bool:
        return bool(decisions.sign_of_gap(self.node, 0))

    def __int__(self) -> int:
        return int(whole_part(self.node).item())

    def __float__(self) -> NoReturn:
        raise UnsupportedError("a conversion to a Python float, which would round,")

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise UnsupportedError("a conversion to a plain array, which would round,")


def _index(part: Any) -> Any:
    """An integer picks a view, where an array with no axes would pick a copy."""
    return (
        int(part)
        if isinstance(part, Integers) and not part.ndim and part.dtype.kind != "b"
        else unwrapped(part)
    )


def _put(result: Any, out: Any, chosen: Any = True) -> Any:
    """What a function returns that was given `out` and `where`."""
    if out is None or (isinstance(out, Traced) and out._is_scalar):
        return result
    if isinstance(out, Integers) and not out.ndim:  # A count, to which a float is added.
        return result
    if not isinstance(out, Traced):
        raise UnsupportedError("a result that is written into a plain array")
    out._assign(result if chosen is True else where(unwrapped(chosen), unwrapped(result), out.node))
    return out


def _changed(change: Callable[..., None], target: Any, values: Any) -> Any:
    def move(places: Any, new: Any) -> Any:
        change(places, new)
        return places

    _put(moved(move, unwrapped(target), unwrapped(values)), target)


# Functions that put entries into their first argument.
_IN_PLACE: dict[Any, Callable[..., None]] = {
    np.put_along_axis: lambda arr, indices, values, axis: _changed(
        lambda places, new: np.put_along_axis(places, unwrapped(indices), new, axis), arr, values
    ),
    np.fill_diagonal: lambda a, val: _changed(np.fill_diagonal, a, val),
    np.copyto: lambda dst, src, where=True: _changed(
        functools.partial(np.copyto, where=unwrapped(where)), dst, src
    ),
}
