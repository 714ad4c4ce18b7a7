"""What the stages hand each other, on the volume that they share."""

import json
import os
from pathlib import Path
from typing import Any

VOLUME = Path(os.environ["FAIRLANE_VOLUME"])
INPUTS = Path(os.environ["FAIRLANE_INPUTS"])
OUTPUTS = Path(os.environ["FAIRLANE_OUTPUTS"])
MONTHS = 12


def save(name: str, value: object, folder: Path = VOLUME) -> None:
    (folder / f"{name}.json").write_text(json.dumps(value))


def load(name: str) -> dict[str, Any]:
    """Empty if the stage that writes it was not chosen."""
    path = VOLUME / f"{name}.json"
    return json.loads(path.read_text()) if path.exists() else {}
