"""A run's first and last steps. Of all its pods, only these hold the store's credentials."""

import json
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from fairlane_contracts import limits
from fairlane_contracts.errors import InputError
from fairlane_pipelines.inputs import Inputs
from fairlane_pipelines.layout import inputs_list, outputs_list
from fairlane_runtime.store import Store, StoredFile
from fairlane_runtime.store_paths import check_path

FILES_AT_ONCE = 8
# Stages may run as other users, and all are in the volume's group.
GROUP_WRITES = 0o002


def download(store: Store, run_name: str) -> None:
    if (listed := store.read(inputs_list(run_name))) is None:
        raise InputError("the run is not in the store; is FAIRLANE_STORE the same for all?")
    inputs = Inputs.model_validate_json(listed)
    os.umask(GROUP_WRITES)
    folder = _place("INPUTS")
    for made in (folder, _place("OUTPUTS")):
        made.mkdir(exist_ok=True)
    _place("ITEM").write_text(json.dumps(inputs.item), encoding="utf-8")

    def fetch(file: StoredFile) -> None:
        (folder / file.path).parent.mkdir(parents=True, exist_ok=True)
        try:
            store.download(file.path, folder / file.path)
        finally:
            if store.describe(file.path) != file:
                raise InputError(
                    f"{file.path!r} changed or went after the run had started;"
                    " write an upload under another name, and rename it when it is whole"
                )

    with ThreadPoolExecutor(FILES_AT_ONCE) as threads:
        list(threads.map(fetch, inputs.files))


def upload(store: Store, run_name: str, destination: str) -> None:
    folder = _place("OUTPUTS")
    files = {}
    for file in _files_in(folder, _place("VOLUME").resolve()):
        path = f"{destination}/{file.relative_to(folder).as_posix()}"
        check_path(path)
        files[path] = file
        if len(files) > limits.PIPELINE_OUTPUTS:
            raise InputError(f"the outputs are over the limit of {limits.PIPELINE_OUTPUTS:,} files")
    with ThreadPoolExecutor(FILES_AT_ONCE) as threads:
        list(threads.map(store.upload, files.values(), files))
    store.write(outputs_list(run_name), json.dumps(sorted(files)).encode())


def _files_in(folder: Path, volume: Path) -> Iterator[Path]:
    """A link could otherwise hand a stage whatever this process can read."""
    if folder.is_symlink() or not folder.is_dir():
        raise InputError(f"{str(folder)!r} must be a folder, and no link to one")
    for entry in folder.iterdir():
        if entry.is_dir():
            yield from _files_in(entry, volume)
        elif entry.is_file() and entry.resolve().is_relative_to(volume):
            yield entry
        else:
            raise InputError(f"the output {entry.name!r} is not a file on the volume")


def _place(name: str) -> Path:
    return Path(os.environ[f"FAIRLANE_{name}"])
