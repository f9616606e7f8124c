import ctypes
import subprocess
import time
import timeit
from pathlib import Path

SOURCE = "long tile(void) { long s = 0; for (long i = 0; i < 100000; i += %d) s += i * i; return s; }"


def build(block):
    Path(f"k{block}.c").write_text(SOURCE % block)
    subprocess.run(["gcc", "-O2", "-shared", "-fPIC", f"k{block}.c", "-o", f"k{block}.so"], check=True)
    return ctypes.CDLL(f"./k{block}.so").tile


def autotune(budget):
    timings, deadline = {}, time.monotonic() + budget
    while time.monotonic() < deadline:
        block = len(timings) + 1
        timings[block] = timeit.timeit(build(block), number=20)
        time.sleep(0.3)  # let the clocks settle
    return min(timings, key=timings.get)
