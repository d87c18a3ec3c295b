"""Timing calls and commands, and printing the results as rows of a Markdown table."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from statistics import median


def seconds(work: Callable[..., object], *arguments: object, **keywords: object) -> float:
    began = time.perf_counter()
    work(*arguments, **keywords)
    return time.perf_counter() - began


def typical(work: Callable[[object], object], inputs: Iterable[object]) -> float:
    """The median over all inputs but the first, which warms up."""
    return median([seconds(work, each) for each in inputs][1:])


def python(*arguments: object, folder: object = None) -> tuple[float, float]:
    """The seconds of a new process, and the megabytes of the largest among it and its children."""
    with tempfile.TemporaryFile("w+") as log:
        began = time.perf_counter()
        process = subprocess.Popen([sys.executable, *map(str, arguments)], cwd=folder, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        spent, process.returncode = time.perf_counter() - began, os.waitstatus_to_exitcode(status)
        if process.returncode:
            log.seek(0)
            raise RuntimeError(f"{arguments} exited with {process.returncode}: {log.read()[-2000:]}")
    return spent, usage.ru_maxrss / 1024


def command(*arguments: object, folder: object = None) -> tuple[float, float]:
    return python("-m", "gengoal", *arguments, folder=folder)


def shown(spent: float) -> str:
    return f"{spent:.1f} s" if spent >= 1 else f"{1000 * spent:.{int(spent < 0.01)}f} ms"


def row(name: str, times: Iterable[float], baseline: str, floors: Iterable[float], megabytes: float) -> None:
    ours, theirs = (", ".join(map(shown, each)) for each in (times, floors))
    print(f"| {name} | {ours} | {baseline}: {theirs} | {megabytes:.0f} |", flush=True)
