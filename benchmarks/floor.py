"""The value-and-gradient pass against a floor from this CPU's load, store and multiply-add rates.

The floor is the time of the busiest of the three units, were all else free and all data in the
first cache. A child process then runs the pass compiled for AVX2 only, which needs an x86 CPU.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from functools import partial
from typing import Any, NamedTuple

import numba
import numpy as np
import pandas as pd
from passes import Size, Workload, best_seconds
from report import Check, print_checks, print_table

from sepspline.kernels.compiler import helper
from sepspline.kernels.gradient import gradient_pass
from sepspline.kernels.lanes import fill, load, store, total, zeros
from sepspline.kernels.layout import Array, aligned_zeros

SIZE = Size(rows=200_000, features=10, rank=16, n_basis=16)
WIDE, NARROW = 16, 4  # lanes: all terms of a factor; a cell's basis weights, or one number
CHAINS = 12  # more than a multiply-add's latency times the units that run one
VECTORS, ROUNDS = 16 * CHAINS, 50_000  # 12 kB at most
AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+f16c,+bmi,+bmi2,+lzcnt,+movbe,+popcnt,+sse4.2",
}


class Step(NamedTuple):
    """Operations for one cell. Integer work and each row's loss are left out, as if free."""

    name: str
    lanes: int
    loads: int
    stores: int
    multiply_adds: int
    scratch: bool = False  # whether unlimited registers would spare it


STEPS = [
    Step("Basis weights: position, polynomials, Horner's rule", NARROW, 5, 0, 3),
    Step("Factor from four coefficients, times the prefix", WIDE, 4, 0, 5),
    Step("Suffix, leave-one-out product, four gradient rows", WIDE, 4, 4, 6),
    Step("Keep the weights, and broadcast them in each sweep", NARROW, 8, 1, 0, scratch=True),
    Step("Keep the factor and prefix for the way back", WIDE, 2, 2, 0, scratch=True),
]


@helper
def add_products(sums: tuple, data: Array, at: int, lanes: int) -> tuple:
    """Two loads for each multiply-add, so that arithmetic is not the limit."""
    a, b, c = sums
    return (
        a + load(a, data, at) * load(a, data, at + lanes),
        b + load(b, data, at + 2 * lanes) * load(b, data, at + 3 * lanes),
        c + load(c, data, at + 4 * lanes) * load(c, data, at + 5 * lanes),
    )


@helper
def advance(sums: tuple, step: Any) -> tuple:
    a, b, c = sums
    return a * step + step, b * step + step, c * step + step


@helper
def three_vectors(data: Array, size: tuple, at: int) -> tuple:
    like = zeros(data, size)
    return load(like, data, at), load(like, data, at + 1), load(like, data, at + 2)


@helper
def sum_of(sums: tuple) -> float:
    return total(sums[0] + sums[1] + sums[2])


@numba.njit
def loads(data: Array, size: tuple, vectors: int) -> float:
    lanes = len(size)
    a = b = c = d = three_vectors(data, size, 0)
    for _ in range(ROUNDS):
        for at in range(0, vectors * lanes, 2 * CHAINS * lanes):
            a = add_products(a, data, at, lanes)
            b = add_products(b, data, at + 6 * lanes, lanes)
            c = add_products(c, data, at + 12 * lanes, lanes)
            d = add_products(d, data, at + 18 * lanes, lanes)
    return sum_of(a) + sum_of(b) + sum_of(c) + sum_of(d)


@numba.njit
def stores(data: Array, size: tuple, vectors: int) -> None:
    lanes = len(size)
    for turn in range(ROUNDS):
        vector = fill(zeros(data, size), turn / ROUNDS)
        for at in range(0, vectors * lanes, CHAINS * lanes):
            for chain in range(CHAINS):
                store(data, at + chain * lanes, vector)


@numba.njit
def multiply_adds(data: Array, size: tuple, vectors: int) -> float:
    # The compiler cannot know that these starts are equal, so it keeps every chain.
    a, b = three_vectors(data, size, 0), three_vectors(data, size, 3)
    c, d = three_vectors(data, size, 6), three_vectors(data, size, 9)
    step = load(a[0], data, CHAINS)
    for _ in range(ROUNDS * vectors // CHAINS):
        a, b, c, d = advance(a, step), advance(b, step), advance(c, step), advance(d, step)
    return sum_of(a) + sum_of(b) + sum_of(c) + sum_of(d)


UNITS = {"loads": loads, "stores": stores, "multiply_adds": multiply_adds}


def measure() -> tuple[dict[tuple[str, int], float], float, float]:
    """Operations per ns by unit and lanes; the pass's ns for each cell, and its value."""
    probes = {}
    for unit, probe in UNITS.items():
        for lanes in (WIDE, NARROW):
            data = aligned_zeros((VECTORS * lanes,), np.float32)
            data += 0.5
            probes[unit, lanes] = partial(probe, data, (0,) * lanes, VECTORS)
    run = Workload(SIZE).gradient(np.float32)
    *seconds, whole = best_seconds(*probes.values(), run, repeats=40)
    rates = dict(zip(probes, ROUNDS * VECTORS / (1e9 * np.array(seconds)), strict=True))
    return rates, per_cell(whole), run()[0]


def per_cell(seconds: float) -> float:
    return 1e9 * seconds / (SIZE.rows * SIZE.features)


def busy_times(steps: list[Step], rates: dict[tuple[str, int], float]) -> list[float]:
    return [sum(getattr(step, unit) / rates[unit, step.lanes] for step in steps) for unit in UNITS]


def describe_pass() -> dict[str, float]:
    """Needs an empty cache: Numba does not show the assembly of cached code."""
    run = Workload(SIZE).gradient(np.float32)
    value, (seconds,) = run()[0], best_seconds(run, repeats=40)
    (assembly,) = gradient_pass.inspect_asm().values()
    return {
        "ns": per_cell(seconds),
        "value": value,
        "ymm": len(re.findall(r"vfmadd\w+ps\s.*%ymm", assembly)),
        "zmm": assembly.count("%zmm"),
    }


def with_avx2_only() -> dict[str, float]:
    with tempfile.TemporaryDirectory() as cache:
        environment = {**os.environ, **AVX2, "NUMBA_CACHE_DIR": cache}
        command = [sys.executable, __file__, "--describe"]
        return json.loads(subprocess.check_output(command, env=environment))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--describe", action="store_true", help=argparse.SUPPRESS)
    if parser.parse_args().describe:
        print(json.dumps(describe_pass()))
        return
    rates, measured, value = measure()
    columns = ["Loads", "Stores", "Multiply-adds"]
    counts = pd.DataFrame([step[:5] for step in STEPS], columns=["Step", "Lanes", *columns])
    print_table(counts, "Operations for one cell")

    busy = busy_times(STEPS, rates)
    bare = busy_times([step for step in STEPS if not step.scratch], rates)
    rows = [[f"Per ns, {n} lanes", *(rates[unit, n] for unit in UNITS)] for n in (WIDE, NARROW)]
    rows += [["ns a cell", *busy], ["ns a cell, with no scratch memory", *bare]]
    print_table(pd.DataFrame(rows, columns=["Measured", *columns]), "Rates")

    avx2 = with_avx2_only()
    np.testing.assert_allclose(avx2["value"], value, rtol=1e-5)
    times = {"Floor": max(busy), "Floor with no scratch memory": max(bare), "Pass": measured}
    times["Pass, AVX2 only"] = avx2["ns"]
    print_table(pd.DataFrame({"Time": list(times), "ns a cell": list(times.values())}))
    checks = [
        Check("Pass over floor", measured / max(busy), at_most=2),
        Check("AVX2 only: time over this CPU's own code", avx2["ns"] / measured, at_most=2),
        Check("AVX2 only: multiply-adds on ymm registers", avx2["ymm"], at_least=1),
        Check("AVX2 only: uses of zmm registers", avx2["zmm"], at_most=0),
    ]
    print_checks(checks, "Targets")


if __name__ == "__main__":
    main()
