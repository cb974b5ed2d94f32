"""Arrays and functions that compute with NumPy, but accept only what CuPy accepts.

Beyond that they refuse what CuPy takes and gets wrong or leaves open: an index out of bounds, two
values for one cell, atomics on floats, and an array of another GPU than the current one.
Where a GPU may round otherwise than NumPy, so do they.
"""

import inspect
import operator
import re
import sys
from functools import cache
from types import SimpleNamespace

import numpy as np

from .cuda import Device, current_device, tally

# Floats add up in no fixed order, and CuPy takes the maximum of float64 in float32.
_ATOMIC_DTYPES = (np.int32, np.uint32, np.uint64)
UFUNC_METHODS = {
    "at": ("add", "subtract", "maximum", "minimum", "bitwise_and", "bitwise_or", "bitwise_xor"),
    "reduce": ("add", "multiply", "maximum", "minimum"),
    "accumulate": ("add", "multiply"),
    "reduceat": ("add",),
}
# CuPy reads the size of these functions' results back from the device.
_WAITING = {"nonzero", "flatnonzero", "argwhere", "bincount", "unique", "compress"}
# A GPU adds floats in another order, and has its own elementary functions.
_INEXACT = {"sum", "cumsum", "mean", "prod", "dot", "matmul", "einsum", "std", "var"}
_INEXACT |= {"exp", "exp2", "expm1", "log", "log2", "log1p", "power"}
# Their first argument is a number or a shape; any other function's is one or more device arrays.
_CREATING = {"arange", "linspace", "full", "ones", "eye", "identity", "indices"}
# Of a contiguous array these touch no memory, and so work whichever GPU is current.
_VIEWS = {"view", "transpose", "squeeze", "swapaxes", "reshape", "ravel"}


@cache
def installed_cupy():
    """Its names and signatures are the limit. Without it, NumPy's are."""
    try:
        import cupy
    except ImportError:
        return np
    return cupy


def stand_in():
    return sys.modules[f"{__package__}.runtime"].modules()


class DeviceArray:
    """Stands in for `cupy.ndarray`. It is no NumPy array, and never turns into one."""

    __slots__ = ("__weakref__", "_cells", "_device_id")
    __array_priority__ = 100
    __hash__ = None

    def __init__(self, cells, device_id):
        if cells.dtype.kind not in "biufc":
            raise TypeError(f"CuPy has no arrays of {cells.dtype}.")
        self._cells, self._device_id = cells, device_id

    shape, dtype, ndim, size, nbytes, itemsize, strides = (
        property(operator.attrgetter(f"_cells.{name}"))
        for name in ("shape", "dtype", "ndim", "size", "nbytes", "itemsize", "strides")
    )

    @shape.setter
    def shape(self, shape):
        self._cells = np.reshape(self._cells, shape, copy=False)

    @property
    def flags(self):
        names = "c_contiguous", "f_contiguous", "owndata", "fnc", "forc"
        return SimpleNamespace(**{name: getattr(self._cells.flags, name) for name in names})

    @property
    def device(self):
        return Device(self._device_id)

    @property
    def data(self):
        address = self._cells.ctypes.data if self.size else 0
        return SimpleNamespace(ptr=address, device_id=self._device_id)

    @property
    def T(self):  # noqa: N802
        return self.transpose()

    def get(self, order="C"):
        tally["waits"] += 1
        return np.array(self._cells, order=order)

    def set(self, array):
        if not isinstance(array, np.ndarray) or (array.shape, array.dtype) != form_of(self):
            raise TypeError(f"set needs a NumPy array of shape and type {form_of(self)}.")
        _cells_of(self)[...] = array

    def __array__(self, dtype=None, copy=None):
        raise TypeError("CuPy allows no implicit conversion to a NumPy array.")

    def __array_namespace__(self, api_version=None):
        return stand_in()["array_api_compat.cupy"]

    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        return apply_ufunc(ufunc, method, *inputs, **options)

    def __array_function__(self, function, types, args, options):
        return getattr(stand_in()["cupy"], function.__name__)(*args, **options)

    @property
    def __cuda_array_interface__(self):
        return {"array": self}

    def __dlpack__(self, **options):
        return self

    def __dlpack_device__(self):
        return 2, self._device_id

    def __reduce__(self):
        return stand_in()["cupy"].array, (self.get(),)

    def __repr__(self):
        return f"DeviceArray({self._cells!r})"

    def __format__(self, specification):
        return format(self.get(), specification)

    def __len__(self):
        return len(self._cells)

    def __iter__(self):
        return (self[i] for i in range(len(self)))

    def __getitem__(self, index):
        index, is_basic = _index_of(index)
        if not is_basic:
            return on_device(np.asarray(_cells_of(self)[index], order="C"))
        whole = () if any(x is ... for x in index) else (...,)  # or one cell would be no view
        return DeviceArray(self._cells[*index, *whole], self._device_id)

    def __setitem__(self, index, value):
        (index, is_basic), cells = _index_of(index), _cells_of(self)
        cells[index] = value = _operand("Assigning", value)
        if not is_basic and np.ndim(value):
            written = cells[index]
            if not ((written == value.astype(cells.dtype)) | (written != written)).all():
                raise ValueError("One cell was given two values, of which a GPU keeps either.")

    def __getattr__(self, name):
        if name.startswith("_") or not callable(getattr(installed_cupy().ndarray, name, None)):
            raise AttributeError(f"The stand-in for CuPy's arrays has no {name!r}.")
        setattr(DeviceArray, name, _method(name))
        return getattr(self, name)


def form_of(array):
    return array.shape, array.dtype


def _cells_of(array):
    if array._device_id != current_device():
        raise ValueError(f"An array of GPU {array._device_id} is used on GPU {current_device()}.")
    return array._cells


def on_device(result):
    """Also a single number, which CuPy returns as an array of no dimensions."""
    if isinstance(result, np.ndarray | np.generic):
        return DeviceArray(np.asarray(result), current_device())
    if isinstance(result, tuple | list):
        return (list if isinstance(result, list) else tuple)(map(on_device, result))
    return result


def as_argument(name, value):
    if isinstance(value, DeviceArray):
        return _cells_of(value)
    if isinstance(value, np.ndarray):
        raise TypeError(f"{name} got a host array, which CuPy would refuse.")
    if isinstance(value, tuple | list):
        return tuple(as_argument(name, item) for item in value)
    return value


def _operand(name, value):
    if not isinstance(value, DeviceArray | np.ndarray | np.number | np.bool_ | int | float):
        raise TypeError(f"{name} got a {type(value).__name__}, which CuPy would refuse.")
    return as_argument(name, value)


def _index_of(index):
    """As a tuple for NumPy, and whether it gives a view. CuPy uploads a host index."""

    def convert(part):
        if isinstance(part, slice):
            ends = part.start, part.stop, part.step
            return slice(*(None if end is None else int(end) for end in ends))
        if isinstance(part, DeviceArray):
            tally["waits"] += part.dtype == bool
            return _cells_of(part)
        return part

    parts = tuple(map(convert, index if isinstance(index, tuple) else (index,)))
    return parts, not any(isinstance(part, np.ndarray | list | tuple) for part in parts)


def _rounded_otherwise(result):
    """Without its last bit, which leaves whole numbers and short fractions as they are."""
    result = np.asarray(result)
    if result.dtype == np.float64:
        result.view(np.int64)[...] &= ~1
    return result


def apply_ufunc(ufunc, method, *inputs, out=None, **options):
    name, out = ufunc.__name__, out[0] if isinstance(out, tuple) else out
    if method != "__call__" and name not in UFUNC_METHODS.get(method, ()):
        raise NotImplementedError(f"CuPy has no {name}.{method}.")
    if method == "at" and inputs[0].dtype not in _ATOMIC_DTYPES:
        raise TypeError(f"CuPy has no exact {name}.at for {inputs[0].dtype}.")
    if unknown := options.keys() - {"dtype", "casting", "axis", "keepdims"}:
        raise TypeError(f"CuPy's {name} takes no {unknown.pop()!r}.")
    if not hasattr(installed_cupy(), name):
        raise TypeError(f"CuPy has no {name}.")
    cells = [as_argument(name, x) if method == "at" else _operand(name, x) for x in inputs]
    if name in ("floor_divide", "remainder") and np.result_type(*cells).kind == "f":
        raise TypeError(f"CuPy's {name} of floats rounds otherwise than NumPy's.")
    if out is not None:
        options["out"] = _operand(name, out)
    elif method == "__call__" and ufunc is not np.matmul:
        options["order"] = "C"
    tally["array operations"] += 1
    with np.errstate(all="ignore"):
        result = getattr(ufunc, method)(*cells, **options)
    if name in _INEXACT:
        result = _rounded_otherwise(result)
    return on_device(result) if out is None else out


def checked(name, compute, model):
    """NumPy's `compute` on device arrays, with only the keywords that CuPy's `model` takes."""
    if inspect.isfunction(model):
        signature = inspect.signature(model)
    else:  # compiled: its docstring opens with the signature
        signature, keywords = None, set(re.findall(r"\w+", (model.__doc__ or "").split(")")[0]))

    def call(*args, **options):
        if signature:
            signature.bind(*args, **options)
        elif installed_cupy() is not np and (unknown := options.keys() - keywords):
            raise TypeError(f"CuPy's {name} takes no {unknown.pop()!r}.")
        first = args[0][0] if isinstance(args[0], tuple | list) and args[0] else args[0]
        if name not in _CREATING and not isinstance(first, DeviceArray | str):
            raise TypeError(f"{name} got a host array or number, which CuPy would refuse.")
        if name in ("full", "ones", "reshape", "broadcast_to", "tile"):
            check_shape(args[name not in _CREATING])
        if compute is np.ndarray.sort and not first.flags.c_contiguous:
            raise NotImplementedError("CuPy sorts in place only what is contiguous.")
        tally["waits"] += name in _WAITING
        tally["array operations"] += name not in _VIEWS
        cells = [as_argument(name, value) for value in args]
        with np.errstate(all="ignore"):
            result = compute(*cells, **{k: as_argument(name, x) for k, x in options.items()})
        if name in _INEXACT:
            result = _rounded_otherwise(result)
        return first if result is cells[0] else on_device(result)

    call.__name__ = name
    return call


def check_shape(shape):
    for size in shape if isinstance(shape, tuple | list) else (shape,):
        operator.index(size)


def _method(name):
    if name in ("item", "tolist", "tobytes"):
        return lambda self: getattr(self.get(), name)()
    method = checked(name, getattr(np.ndarray, name), getattr(installed_cupy().ndarray, name))

    def view(self, *args, **options):
        with self.device if self._cells.flags.c_contiguous else Device():
            return method(self, *args, **options)

    return view if name in _VIEWS else method


def _add_operators():
    binary = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide}
    binary |= {"floordiv": np.floor_divide, "mod": np.remainder, "pow": np.power}
    binary |= {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}
    binary |= {"lshift": np.left_shift, "rshift": np.right_shift, "matmul": np.matmul}
    plain = {"lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal}
    plain |= {"eq": np.equal, "ne": np.not_equal}
    plain |= {"neg": np.negative, "pos": np.positive, "abs": np.absolute, "invert": np.invert}
    methods = {}
    for name, f in (binary | plain).items():
        methods[name] = lambda *operands, f=f: apply_ufunc(f, "__call__", *operands)
    for name, f in binary.items():
        methods[f"r{name}"] = lambda self, other, f=f: apply_ufunc(f, "__call__", other, self)
        methods[f"i{name}"] = lambda self, other, f=f: apply_ufunc(
            f, "__call__", self, other, out=self
        )
    for kind in (bool, int, float):
        methods[kind.__name__] = lambda self, kind=kind: kind(self.get())
    for name, method in methods.items():
        setattr(DeviceArray, f"__{name}__", method)


_add_operators()
