"""Shared by the benchmarks, which print a ratio to a baseline timed in the same run."""

import compileall
import os
import platform
import time
from pathlib import Path
from statistics import median


def seconds(work, repeats=5):
    """The median, after one run to warm up."""
    work()
    return median(once(work) for _ in range(repeats))


def once(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def faster(name, ours, baseline, target):
    ratio = baseline / ours
    verdict = f" (target {target}: {'met' if ratio >= target else 'MISSED'})" if target else ""
    print(f"{name}: {ours:.3f} s against {baseline:.3f} s, {ratio:.1f} times faster{verdict}")


def at_most(name, ours, limit):
    verdict = f" (limit {limit} s: {'met' if ours <= limit else 'MISSED'})" if limit else ""
    print(f"{name}: {ours:.3f} s{verdict}")


def within(name, ours, baseline, target):
    ratio = ours / baseline
    verdict = "met" if ratio <= target else "MISSED"
    print(f"{name}: {ours:.3f} s against {baseline:.3f} s, {ratio:.2f} times as long (limit {target}: {verdict})")


def compile_as_installed():
    """pip compiles what it installs, the baselines' libraries included; a checkout may not have been."""
    for package in ("unlearn_tui", "tui", "engine", "store"):
        compileall.compile_dir(Path(__file__).parents[2] / package, quiet=1)


def heading(title):
    print(f"\n{title} ({platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()})")
