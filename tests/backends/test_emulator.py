import numpy as np
import pytest
from array_api_compat import array_namespace

from emulator import DeviceArray, EmulatedRuntime, KernelError, cuda, kernels_of

pytestmark = pytest.mark.emulator

SOURCE = """
#define ALL 0xffffffffu
extern "C" __global__ void reverse(bool barrier, int* out) {
    __shared__ int cells[128];
    cells[threadIdx.x] = threadIdx.x;
    if (barrier) __syncthreads(); else __syncwarp();
    out[blockIdx.x * blockDim.x + threadIdx.x] = cells[blockDim.x - 1 - threadIdx.x];
}
extern "C" __global__ void warp_operations(int* out) {
    int t = threadIdx.x;
    out += 10 * t;
    out[0] = __shfl_sync(ALL, t, 35);
    out[1] = __shfl_up_sync(ALL, (long long)t << 40, 2) >> 40;
    out[2] = __shfl_down_sync(ALL, t + 0.5, 2);
    out[3] = __shfl_xor_sync(ALL, float(t), 5);
    out[4] = __shfl_down_sync(ALL, t, 1, 8);
    out[5] = __ballot_sync(ALL, t % 32 < 3);
    out[6] = __any_sync(ALL, t == 40);
    out[7] = __all_sync(ALL, t != 40);
    out[8] = __syncthreads_count(t % 4 == 0);
    out[9] = __syncthreads_or(t == 63);
}
extern "C" __global__ void intrinsics(int* out) {
    int values[] = {__popc(7), __popcll(-1), __ffs(8), __clz(0), __clzll(1),
                    int(__vminu2(0x10005, 0x20003)), int(__vmaxu2(0x10005, 0x20003)),
                    int(min(-1, 2u)), __float_as_int(2.0f), make_int4(1, 2, 3, 4).w};
    for (int i = 0; i < 10; ++i) out[i] = values[i];
}
extern "C" __global__ void arrival_order(int* counter, int* out) {
    out[atomicAdd(counter, 1)] = blockIdx.x;
}
template <class T> __device__ T& shared_cell() { __shared__ T cell; return cell; }
extern "C" __global__ void read_shared(int* out) {
    DYNAMIC_SHARED(memory);
    out[2 * blockIdx.x] = shared_cell<int2>().y;
    out[2 * blockIdx.x + 1] = *(int*)memory;
    shared_cell<int2>().y = *(int*)memory = 0;
}
extern "C" __global__ void __launch_bounds__(64) misbehave(int mistake, int* out) {
    DYNAMIC_SHARED(memory);
    int t = threadIdx.x;
    if (mistake == 0 && t != 5) __ballot_sync(ALL, 1);
    if (mistake == 1 && t < 7) __shfl_sync(ALL, t, 0);
    if (mistake == 1) __syncthreads();
    if (mistake == 2 && t < 32) __syncthreads();
    if (mistake == 2 && t >= 32) __syncthreads();
    if (mistake == 3) out[t + 1] = 0;
    if (mistake == 4) out[t - 1] = 0;
    if (mistake == 5) memory[t] = 0;
    if (mistake == 6) *(int4*)(out + 1) = make_int4(0, 0, 0, 0);
    if (mistake == 7) *(int*)(out[0] + 64ll) = 1;
    if (mistake == 8) while (*(volatile int*)out == 0) {}
}
"""


def run(name, n_blocks, n_threads, n_out, *args, shared_bytes=16):
    runtime = EmulatedRuntime()
    out = runtime.xp.zeros(n_out, dtype=np.int32)
    kernels = kernels_of(runtime, SOURCE)
    kernels.launch(name, n_blocks, n_threads, *args, out, shared_bytes=shared_bytes)
    return runtime.to_host(out)


@pytest.mark.parametrize("n_threads", [1, 31, 32, 33, 128])
def test_a_barrier_orders_shared_memory(n_threads):
    out = run("reverse", 3, n_threads, 3 * n_threads, True)
    assert out.tolist() == list(reversed(range(n_threads))) * 3


def test_a_missing_barrier_is_exposed_in_every_block():
    out = run("reverse", 8, 64, 8 * 64, False).reshape(8, 64)
    assert (out != np.arange(64)[::-1]).any(axis=1).all()


def test_warp_operations_follow_cuda():
    for t, found in enumerate(run("warp_operations", 1, 64, 640).reshape(64, 10).tolist()):
        lane = t % 32
        up, down = t - 2 * (lane >= 2), t + 2 * (lane < 30)
        assert found == [t - lane + 3, up, down, t ^ 5, t + (t % 8 < 7), 7, t >= 32, t < 32, 16, 1]


def test_intrinsics_follow_cuda():
    assert run("intrinsics", 1, 1, 10).tolist() == [3, 64, 4, 32, 63, 0x10003, 0x20005, 2, 2**30, 4]


def test_blocks_run_once_each_in_shuffled_order():
    order = run("arrival_order", 50, 1, 50, EmulatedRuntime().xp.zeros(1, dtype=np.int32)).tolist()
    assert order != sorted(order) == list(range(50))


def test_memory_starts_dirty():
    assert run("read_shared", 4, 1, 8).all()
    assert EmulatedRuntime().xp.empty((2, 3), dtype=np.int32).all()


@pytest.mark.parametrize(
    ("mistake", "message"),
    list(
        enumerate(
            [
                "thread 5, which has exited",
                "deadlock",
                "deadlock",
                "past the end of an array of 256 bytes",
                "before the start of an array",
                "past the end of dynamic shared memory",
                "misaligned address",
                "illegal address",
                "ran out of time",
            ]
        )
    ),
)
def test_a_mistake_is_reported_and_the_next_launch_works(mistake, message, monkeypatch):
    monkeypatch.setattr(cuda, "SECONDS_PER_LAUNCH", 1)
    with pytest.raises(KernelError, match=message):
        run("misbehave", 2, 64, 64, mistake)
    assert run("reverse", 1, 64, 64, True)[0] == 63


def test_launch_bounds_are_enforced():
    with pytest.raises(KernelError, match="launch bounds of 64"):
        run("misbehave", 1, 65, 1, -1)


def test_the_namespace_keeps_arrays_on_the_device():
    array = EmulatedRuntime().to_device(np.array([3, 1, 2]))
    xp = array_namespace(array)
    results = [xp.sort(array), xp.cumulative_sum(array), xp.concat([array, array]), xp.arange(2)]
    assert all(isinstance(result, DeviceArray) for result in [*results, array[1:] + 1])
    assert isinstance(array[0], DeviceArray) and array.sum().shape == ()  # noqa: PT018


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda xp, x: xp.concat([x, np.zeros(1)]), "host array"),
        (lambda xp, x: np.zeros(3) + x, "host array"),
        (lambda xp, x: xp.sum([1, 2]), "host array"),
        (lambda xp, x: np.asarray(x), "implicit conversion"),
        (lambda xp, x: np.zeros(4)[x], "implicit conversion"),
        (lambda xp, x: range(x.max()), "integer"),
        (lambda xp, x: xp.asarray(["a"]), "no arrays of"),
        (lambda xp, x: xp.zeros(3, "int32"), "multiple values"),
        (lambda xp, x: xp.add(x, 1, where=x > 1), "takes no 'where'"),
        (lambda xp, x: xp.maximum.reduceat(x, x), "no maximum.reduceat"),
        (lambda xp, x: xp.add.at(x * 0.5, x, 1), "no exact add.at"),
        (lambda xp, x: x[x], "out of bounds"),
        (lambda xp, x: x.__setitem__(x * 0, x), "two values"),
        (lambda xp, x: x + xp.asarray(1, device=1), "GPU 1 is used on"),
    ],
)
def test_the_stand_in_refuses_what_cupy_refuses_or_gets_wrong(mistake, message):
    runtime = EmulatedRuntime()
    with pytest.raises(Exception, match=message):
        mistake(runtime.xp, runtime.to_device(np.array([3, 1, 2])))
