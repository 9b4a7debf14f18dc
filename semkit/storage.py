"""Writing the files that users ask for."""

import errno
import os
from collections.abc import Collection
from pathlib import Path

from semkit.errors import OptionError
from semkit.messages import listing, suggestion

type PathLike = str | os.PathLike[str]


def extension_of(path: PathLike, known: Collection[str], what: str) -> str:
    """Return the path's extension, or raise OptionError if the file of `what` cannot have it."""
    extension = Path(path).suffix.lower()
    if extension not in known:
        raise OptionError(
            f"The name of {what}'s file ends in {listing(known, 'or')}, unlike {Path(path).name!r}. "
            f"{suggestion(extension, known)}".strip()
        )
    return extension


def write_atomically(path: PathLike, content: bytes) -> None:
    """Leave either the whole new file or the old one. A link is followed, and permissions are kept."""
    target = Path(path).resolve()
    draft = target.with_name(f".semkit-{os.urandom(8).hex()}.tmp")  # A rename stays on one file system.
    try:
        with draft.open("xb") as file:
            if target.exists():
                if not os.access(target, os.W_OK):  # A rename would replace a read-only file.
                    raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
                draft.chmod(target.stat().st_mode)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None  # Not the draft's name
    finally:
        if draft.exists():
            draft.unlink()
