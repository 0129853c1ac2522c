"""The editor's drafts: each editor's last tree, kept in a file so that it outlasts the kernel.

Editors share a folder of drafts if they run in one directory, on the same columns and targets.
Their rows may differ, as they do when a notebook draws its training rows without a seed.
"""

import contextlib
import hashlib
import uuid
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from treejit.data.messages import import_extra, warn
from treejit.estimators.recipe import Call
from treejit.estimators.saving import pack, restored
from treejit.model import Model
from treejit.model.archive import read_archive, write_archive
from treejit.model.state import check_format

_MOST_DRAFTS = 20  # in one folder


class Draft(NamedTuple):
    """An editor's last tree, and how it was made."""

    model: Model
    calls: list[Call]
    start: str  # the line of code that makes the estimator
    checksum: str  # of the rows
    code: str  # the whole program
    saved: datetime


class Drafts:
    """One editor's access to its folder of drafts."""

    def __init__(self, model: Model) -> None:
        platformdirs = import_extra("platformdirs", "editor")
        state_folder = platformdirs.user_state_path("treejit", appauthor=False)
        self._folder = state_folder / "drafts" / _folder_name(model)
        self._file = self._folder / f"{uuid.uuid4().hex}.draft"

    def earlier(self) -> list[Draft]:
        """Return the readable drafts in the folder, the newest first."""
        drafts = []
        for path in self._folder.glob("*.draft"):
            try:
                drafts.append(_read(path))
            except Exception:  # a damaged file can make a parser raise anything
                continue
        return sorted(drafts, key=lambda draft: draft.saved, reverse=True)

    def keep(self, model: Model, calls: list[Call], start: str, checksum: str, code: str) -> None:
        """Replace this editor's draft. Only its user can read the folder."""
        state = {
            **pack({}, model),
            "calls": [list(call) for call in calls],
            "start": start,
            "checksum": checksum,
            "code": code,
        }
        try:
            self._folder.mkdir(0o700, parents=True, exist_ok=True)
            write_archive(self._file, state, {})
            self._delete_oldest()
        except (OSError, TypeError) as error:
            message = (
                f"This tree could not be kept on disk ({error}). Copy its code before you run the "
                "cell again."
            )
            warn([message])

    def _delete_oldest(self) -> None:
        """Delete all but the newest `_MOST_DRAFTS` drafts in the folder."""
        paths = self._folder.glob("*.draft")
        newest_first = sorted(paths, key=lambda path: path.stat().st_mtime, reverse=True)
        for path in newest_first[_MOST_DRAFTS:]:
            path.unlink(missing_ok=True)

    def discard(self) -> None:
        """Delete this editor's draft, if it has one."""
        with contextlib.suppress(OSError):
            self._file.unlink()


def _folder_name(model: Model) -> str:
    """Return a hash of the working directory, and of a model's columns and targets."""
    features = model.schema.main_features
    columns = [(str(feature.name), feature.reading.splits_by_subset) for feature in features]
    targets = [(str(target.name), bool(target.n_classes)) for target in model.targets]
    description = ascii([Path.cwd(), columns, targets])
    return hashlib.sha256(description.encode()).hexdigest()[:16]


def _read(path: Path) -> Draft:
    """Return the draft in a file."""
    with path.open("rb") as file:
        state = read_archive(file, {})
    check_format(state["format"])
    calls = [Call(method, dict(options)) for method, options in state["calls"]]
    saved = datetime.fromtimestamp(path.stat().st_mtime)
    _, model = restored(state)
    return Draft(model, calls, state["start"], state["checksum"], state["code"], saved)
