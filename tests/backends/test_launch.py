import gc
import weakref
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

from emulator import EmulatedRuntime, kernels_of
from emulator.nvrtc import compile_with_nvrtc
from gpuforest.backends.cuda import source
from gpuforest.backends.cuda.launch import Kernels
from gpuforest.backends.cuda.runtime import Runtime
from gpuforest.backends.cuda.signatures import Signatures

TYPES = """
typedef unsigned char u8; typedef unsigned short u16; typedef unsigned u32;
typedef unsigned long long u64; typedef int i32; typedef long long i64; typedef float Value;
struct Inner { u8 small; double x; u16 code; };
struct Outer {
    i32 n;             // a comment; with { braces }
    const i32* values;
    bool flag;
    Inner inner;
    float y;
};
"""
SOURCE = (
    TYPES
    + """
#ifndef DYNAMIC_SHARED
#define DYNAMIC_SHARED(name) extern __shared__ __align__(16) unsigned char name[]
#endif
struct NotPlain { int cells[4]; __device__ int first() { return cells[0]; } };

// extern "C" __global__ void commented_out(int a) {}
extern "C" __global__ void __launch_bounds__((2 * 32), 2) scalars(
    u8 a, u16 b, /* two, more */ u32 c, u64 d, int e, const i64 f, float g, double h, bool i,
    double* __restrict__ out) {
    double values[] = {double(a), double(b), double(c), double(d >> 32), double(e), double(f),
                       g, h, double(i)};
    for (int k = 0; k < 9; ++k) out[k] = values[k];
}
extern "C" __global__ void fields(u8 before, Outer s, double *out) {
    double values[] = {double(before), double(s.n), double(s.values[1]), double(s.flag),
                       double(s.inner.small), s.inner.x, double(s.inner.code), s.y};
    for (int k = 0; k < 8; ++k) out[k] = values[k];
}
extern "C" __global__ void pointers(const u8* bytes, void* anything, Value* alias, i32* out) {
    out[0] = !bytes + !anything + !alias;
}
extern "C" __global__ void last_shared_byte(i32 n_bytes, i32* out) {
    DYNAMIC_SHARED(memory);
    if (threadIdx.x == 0) memory[n_bytes - 1] = 7;
    __syncthreads();
    if (threadIdx.x == 1) out[0] = memory[n_bytes - 1];
}
#if 0
extern "C" __global__ void left_out(i32* out) {}
#endif
"""
)
SCALARS = (255, 65535, 2**32 - 1, 2**64 - 1, -(2**31), -(2**50), 0.5, 0.1, True)


@pytest.fixture(
    params=[
        pytest.param("emulator", marks=pytest.mark.emulator),
        pytest.param("gpu", marks=pytest.mark.gpu),
    ]
)
def runtime(request):
    if request.param == "gpu":
        return Runtime(0)
    return EmulatedRuntime()


@pytest.fixture
def kernels(runtime):
    return kernels_of(runtime, SOURCE)


@pytest.fixture
def files(monkeypatch):
    texts = {}
    monkeypatch.setattr(source, "_read_file", texts.__getitem__)
    return texts


def make_outer(runtime, **changes):
    values = runtime.to_device(np.array([5, 6], np.int32))
    inner = SimpleNamespace(small=3, x=0.1, code=60000)
    fields = {"n": -2, "values": values, "flag": True, "inner": inner, "y": 1.5, "extra": "ignored"}
    return SimpleNamespace(**fields | changes)


def test_each_header_is_inlined_once_after_the_defines(files):
    files["a.cu"] = '#include "b.cuh"\n#include "c.cuh"  // again\nA\n// #include "d.cuh"'
    files["b.cuh"] = '#pragma once\n#include "c.cuh"\nB'
    files["c.cuh"] = "#pragma once\nC"
    lines = source.read_source("a.cu", {"N": np.int64(3), "ON": True}).splitlines()
    kept = [line for line in lines if line and not line.startswith(("#line", "//"))]
    assert kept == ["#define N 3", "#define ON 1", "C", "B", "A"]
    assert lines[lines.index("A") - 1] == '#line 3 "a.cu"'


def test_each_set_of_defines_compiles_once_across_threads(runtime, files, monkeypatch):
    files["once.cu"] = 'extern "C" __global__ void put(int* out) { *out = N; }'
    compiled, compile_source = [], runtime.compile
    monkeypatch.setattr(runtime, "compile", lambda s: compiled.append(s) or compile_source(s))

    def put(n):
        out = runtime.xp.empty(1, dtype=np.int32)
        Kernels(runtime, "once.cu", N=n).launch("put", 1, 1, out)
        return runtime.to_host(out)[0]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(put, [1, 2, 1, 2])) == [1, 2, 1, 2]
    assert len(compiled) == 2


def test_structs_are_laid_out_as_in_c():
    outer = Signatures(SOURCE).struct("Outer")
    assert (outer.offsets, outer.size) == ((0, 8, 16, 24, 48), 56)


@pytest.mark.parametrize("parameter", ["Value v", "NotPlain s", "int", "int cells[4]"])
def test_a_parameter_of_unknown_layout_is_refused(parameter):
    with pytest.raises(ValueError, match="plain"):
        Signatures(SOURCE + f'extern "C" __global__ void bad({parameter}) {{}}')


def test_scalars_arrive_as_declared(runtime, kernels):
    out = runtime.xp.empty(9, dtype=np.float64)
    kernels.launch("scalars", 1, 1, *SCALARS, out)
    assert runtime.to_host(out).tolist() == [*SCALARS[:3], 2**32 - 1, *SCALARS[4:]]


@pytest.mark.parametrize(
    ("position", "value", "error"),
    [
        (0, 256, ValueError),
        (2, -1, ValueError),
        (4, np.int64(2**31), ValueError),
        (4, 1.0, TypeError),
        (6, 1e39, ValueError),
        (7, "1", TypeError),
        (8, 2, ValueError),
    ],
)
def test_a_scalar_that_does_not_fit_is_refused(kernels, position, value, error):
    args = [*SCALARS[:position], value, *SCALARS[position + 1 :]]
    with pytest.raises(error, match=f"scalars, parameter {'abcdefghi'[position]}:"):
        kernels.launch("scalars", 1, 1, *args, None)


def test_structs_arrive_plain_or_packed_by_another_source(runtime, kernels):
    other = kernels_of(runtime, TYPES)
    outer = make_outer(runtime)
    nested = make_outer(runtime, inner=other.pack("Inner", outer.inner))
    for value in (outer, other.pack("Outer", outer), nested):
        out = runtime.xp.empty(8, dtype=np.float64)
        kernels.launch("fields", 1, 1, 9, value, out)
        assert runtime.to_host(out).tolist() == [9, -2, 6, 1, 3, 0.1, 60000, 1.5]


def test_a_packed_struct_keeps_its_arrays_alive(runtime, kernels):
    outer = make_outer(runtime)
    packed, values = kernels.pack("Outer", outer), weakref.ref(outer.values)
    del outer
    gc.collect()
    assert values() is packed.arrays[0]


def test_a_wrong_struct_is_refused(runtime, kernels):
    with pytest.raises(TypeError, match="field inner: .* no attribute 'x'"):
        kernels.pack("Outer", make_outer(runtime, inner=SimpleNamespace(small=1)))
    other = kernels_of(runtime, TYPES.replace("float y", "i32 y"))
    with pytest.raises(TypeError, match="declared differently"):
        kernels.launch("fields", 1, 1, 0, other.pack("Outer", make_outer(runtime, y=1)), None)


def test_pointers_take_null_bools_and_untyped_arrays(runtime, kernels):
    flags, out = runtime.xp.zeros(2, dtype=np.bool_), runtime.xp.empty(1, dtype=np.int32)
    kernels.launch("pointers", 1, 1, flags, None, flags, out)
    assert runtime.to_host(out) == [1]


def test_a_wrong_array_is_refused(runtime, kernels):
    for array, message in [
        (np.zeros(4, np.int32), "device array"),
        (runtime.xp.zeros(4, dtype=np.int64), "int32, got one of int64"),
        (runtime.xp.zeros(4, dtype=np.int32)[::2], "C-contiguous"),
    ]:
        with pytest.raises((TypeError, ValueError), match=f"parameter out: .*{message}"):
            kernels.launch("pointers", 1, 1, None, None, None, array)


def test_a_wrong_launch_is_refused(kernels):
    with pytest.raises(ValueError, match="no kernel 'commented_out'"):
        kernels.launch("commented_out", 1, 1, 0)
    with pytest.raises(TypeError, match="takes 4 arguments"):
        kernels.launch("pointers", 1, 1, None)
    for n_blocks, n_threads, shared_bytes in [(-1, 1, 0), (1, 0, 0), (1, 1025, 0), (1, 1, 2**30)]:
        with pytest.raises(ValueError, match="must be from"):
            kernels.launch("pointers", n_blocks, n_threads, *[None] * 4, shared_bytes=shared_bytes)


def test_the_timeline_holds_each_launch_and_an_empty_grid_is_none(runtime, kernels):
    out = runtime.xp.zeros(1, dtype=np.int32)
    runtime.timeline = []
    kernels.launch("pointers", 0, 1, None, None, None, out)
    assert runtime.to_host(out) == [0]
    kernels.launch("pointers", 3, 1, None, None, None, out)
    assert [launch[:2] for launch in runtime.timeline] == [("pointers", 1)]


def test_all_of_the_shared_memory_can_be_used(runtime, kernels):
    out, n_bytes = runtime.xp.empty(1, dtype=np.int32), runtime.limits.shared_bytes
    kernels.launch("last_shared_byte", 1, 2, n_bytes, out, shared_bytes=n_bytes)
    assert runtime.to_host(out) == [7]


def test_arrays_reach_the_device_in_c_order(runtime):
    host = np.arange(6).reshape(2, 3).T
    array = runtime.to_device(host)
    runtime.synchronize()
    assert array.flags.c_contiguous
    np.testing.assert_array_equal(runtime.to_host(array), host)
    assert runtime.free_bytes() > 0


@pytest.mark.nvrtc
def test_nvrtc_compiles_or_gives_its_log():
    assert compile_with_nvrtc(SOURCE, "sm_75").startswith(b"\x7fELF")
    with pytest.raises(RuntimeError, match="no_such_name"):
        compile_with_nvrtc("__global__ void bad() { no_such_name(); }", 90)
