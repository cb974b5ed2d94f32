import os
import subprocess
import sys
import time

import pytest

from gpuforest.backends.workers import Workers


@pytest.mark.parametrize("n_threads", [0, 1, 3])
@pytest.mark.parametrize("n_items", [0, 1, 100])
def test_results_keep_the_order_of_the_items(n_threads, n_items):
    assert Workers(n_threads).map(str, range(n_items)) == [str(i) for i in range(n_items)]


def test_a_failure_stops_the_other_threads_and_is_the_error_raised():
    workers = Workers(3)

    def fail_or_wait(item):
        if item == 2:
            raise ValueError("the cause")
        while True:
            workers.check()
            time.sleep(0.001)

    with pytest.raises(ValueError, match="the cause"):
        workers.map(fail_or_wait, range(1000))


INTERRUPTED = """
import random, signal, time
from gpuforest.backends.workers import Workers

signal.signal(signal.SIGALRM, signal.default_int_handler)
random.seed(0)
n_stopped = 0

def interrupt_soon(item):
    if item == 100:
        signal.setitimer(signal.ITIMER_REAL, random.uniform(0.0001, 0.02))
    time.sleep(0.0001 if item < 100 else 0.01)

for _ in range(30):
    try:
        Workers(2).map(interrupt_soon, range(20_000))
    except KeyboardInterrupt:
        n_stopped += 1
print(n_stopped)
"""


@pytest.mark.skipif(os.name != "posix", reason="needs a timer signal")
def test_ctrl_c_at_any_moment_of_a_job_of_many_tasks_ends_it():
    command = [sys.executable, "-c", INTERRUPTED]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    assert (ended.stdout, ended.stderr) == ("30\n", "")
