"""Where things are: on a run's volume, and in the store."""

from pathlib import PurePath

# A transfer's exit status when another attempt would fail in the same way.
FINAL_STATUS = 2
# Kubernetes keeps no more of a container's last message.
RESULT_BYTES = 4096


def stage_variables(volume: PurePath, result: PurePath) -> dict[str, str]:
    return {
        "FAIRLANE_VOLUME": str(volume),
        "FAIRLANE_INPUTS": str(volume / "inputs"),
        "FAIRLANE_OUTPUTS": str(volume / "outputs"),
        "FAIRLANE_ITEM": str(volume / "item.json"),
        "FAIRLANE_RESULT": str(result),
    }


def inputs_list(run_name: str) -> str:
    return f"runs/{run_name}-inputs.json"


def outputs_list(run_name: str) -> str:
    return f"runs/{run_name}-outputs.json"
