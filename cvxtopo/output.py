"""Files are written whole or not at all, and never over an input."""

import os
import re
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from cvxtopo.errors import InputError

FilePath = str | os.PathLike[str]
_FORMULA = re.compile(r"['\s]*[=+\-@]")


def check_destination(path: FilePath, *, inputs: Iterable[FilePath] = ()) -> None:
    """Refuse a `path` that cannot be written or is one of `inputs`. Call it before long work."""
    path = Path(path)
    if path.is_dir():
        raise InputError(f"cannot write {path}: it is a folder")
    # Comparing files rather than names sees through links and case-blind file systems.
    if path.exists() and any(os.path.exists(given) and path.samefile(given) for given in inputs):
        raise InputError(f"cannot write {path}: it is an input; choose another name")
    if path.exists() and not os.access(path, os.W_OK):
        raise InputError(f"cannot write {path}: it is read-only")
    if _is_stream(path):
        return
    folder = path.resolve().parent
    if not folder.is_dir():
        raise InputError(f"cannot write {path}: there is no folder {folder}")
    if not os.access(folder, os.W_OK | os.X_OK):
        raise InputError(f"cannot write {path}: the folder {folder} is read-only")


@contextmanager
def whole_file(path: FilePath, *, inputs: Iterable[FilePath] = ()) -> Iterator[BinaryIO]:
    """A binary file that takes the place of `path` only if the block ends without an error."""
    check_destination(path, inputs=inputs)
    if _is_stream(Path(path)):
        with open(path, "wb") as file:
            yield file
        return
    target = Path(path).resolve()
    draft = target.with_name(f".cvxtopo-{secrets.token_hex(8)}.part")
    try:
        with open(draft, "xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def escaped(text: str) -> str:
    """Text for a CSV field. An apostrophe in front keeps a spreadsheet from running it as a formula."""
    return "'" + text if _FORMULA.match(text) else text


def unescaped(text: str) -> str:
    """The inverse of `escaped`."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def _is_stream(path: Path) -> bool:
    """Pipes and devices are written in place, since a rename would replace them with a file."""
    return path.exists() and not path.is_file()
