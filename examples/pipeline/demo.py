"""Puts three uploads in a store, and runs the pipeline on them with no cluster."""

import csv
import json
import math
import os
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
STORE = Path(sys.argv[1]) if sys.argv[1:] else HERE / ".fairlane/store"


def employment(sector: str) -> list[float]:
    """These series are seasonally adjusted, so they have only a trend."""
    with (HERE.parent / "forecasting/us_employment.csv").open(newline="") as file:
        return [float(row["y"]) for row in csv.DictReader(file) if row["segment"] == sector]


def upload(path: str, values: list[float]) -> str:
    target = STORE / "uploads" / path
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_text("month,value\n" + "".join(f"{at},{y}\n" for at, y in enumerate(values)))
    return f"uploads/{path}"


health = upload("health.csv", employment("education_and_health_services"))
# Made up: the same summer peak every year.
ices = upload("ices.csv", [round(500 - 300 * math.cos(math.tau * at / 12)) for at in range(60)])
items = [{"inputs": [health]}, {"inputs": [ices]}, {"inputs": [health, ices]}]
done = subprocess.run(
    [sys.executable, "-m", "fairlane_cli", "run", "analyse", "-"],
    input="\n".join(map(json.dumps, items)),
    text=True,
    env=os.environ | {"FAIRLANE_CONFIG": str(HERE / "fairlane.toml"), "FAIRLANE_STORE": str(STORE)},
)
print(f"the outputs are in {STORE}", file=sys.stderr)
sys.exit(done.returncode)
