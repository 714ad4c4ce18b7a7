"""How long the command takes to answer, and to run one item from nothing."""

import subprocess
import sys
import time
from pathlib import Path
from statistics import median

from benchmarks.rig import RUNS, report, spread
from tests.harness import ROOT

COMMANDS = {
    "fairlane --help": (["--help"], 0.3),
    "fairlane run, one item": (["run", f"{ROOT}/benchmarks/peers/work.py:nothing", "-"], 3),
}


def seconds(arguments: list[str]) -> float:
    command = [Path(sys.executable).with_name("fairlane"), *arguments]
    began = time.perf_counter()
    subprocess.run(command, input=b"1\n", capture_output=True, check=True)
    return time.perf_counter() - began


if __name__ == "__main__":
    for name, (arguments, target) in COMMANDS.items():
        seconds(arguments)
        runs = [seconds(arguments) for _ in range(RUNS)]
        report(f"{name}, s", spread(runs), f"{target} s", met=median(runs) <= target)
