"""Reading files whatever their compression and encoding, and writing them whole or not at all."""

from __future__ import annotations

import hashlib
import io
import os
import shutil
import sys
from collections.abc import Iterable
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import BinaryIO

from mlrpoly.base import limits
from mlrpoly.errors import ArgumentError, DataError, LimitError, MissingFileError, brief

# Each further candidate makes chardet mistake more small files. GB18030 includes GBK, and cp932 is
# Shift JIS as Windows writes it.
_ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1252", "cp1250", "cp1251", "gb18030", "cp932"),
)


class NotTextError(DataError):
    """A file that holds something other than text."""


def as_path(value: object) -> Path:
    if not isinstance(value, str | os.PathLike) or "\0" in str(value):
        raise ArgumentError(f"A path must be text or a Path, not {brief(value)}.")
    return Path(os.path.expanduser(value))


def write_whole(path: Path, parts: Iterable[bytes]) -> None:
    """Replace a file in one step, so that a failure leaves the old one as it was.

    The parts go to a hidden draft beside the file, which is then renamed. If the process is killed
    before that, the next write to the same path removes its draft.
    """
    target = path.resolve()  # a link stays a link
    if not target.parent.is_dir():
        raise MissingFileError(f"There is no folder {path.parent}. Create it first.")
    if target.exists() and not target.is_file():
        raise DataError(f"{path} is a folder or a device. Give the path of a file.")
    try:
        draft, file = _open_draft(target)
        try:
            with suppress(FileNotFoundError):
                shutil.copymode(target, draft)
            file.writelines(parts)
            file.flush()
            os.fsync(file.fileno())
            _close_on_windows(file)
            os.replace(draft, target)
        except BaseException:
            with suppress(OSError):
                _close_on_windows(file)
            with suppress(OSError):
                draft.unlink()
            raise
        finally:
            file.close()
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, str(path)) from None  # and not the draft's name


def _open_draft(target: Path) -> tuple[Path, BinaryIO]:
    """Create and lock a draft file beside the target, and return its path and the open file.

    It takes the first of the target's draft names that no live writer holds. A draft that a dead
    writer left under that name is removed.
    """
    stem = hashlib.sha256(os.fsencode(target.name)).hexdigest()[:16]
    numbers = count()
    while True:
        draft = target.with_name(f".{stem}-{next(numbers)}.part")
        with suppress(OSError), draft.open("r+b") as old:
            if _lock(old, draft):  # a lock ends with its process, so this draft's writer is dead
                _close_on_windows(old)
                draft.unlink()
        with suppress(FileExistsError):
            file = draft.open("xb")
            try:
                if _lock(file, draft):
                    return draft, file
            except OSError:  # this file system has no locks, so nobody can take the draft away
                return draft, file
            file.close()


def _lock(file: BinaryIO, path: Path) -> bool:
    """Lock an open file. Returns False if another holds it, or `path` no longer names it."""
    try:
        if sys.platform != "win32":
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return os.path.samestat(os.fstat(file.fileno()), path.stat())
    except (BlockingIOError, FileNotFoundError):
        return False


def _close_on_windows(file: BinaryIO) -> None:
    """Windows neither renames nor removes an open file. There, that rule serves as the lock."""
    if sys.platform == "win32":
        file.close()


def read_bytes(path: Path) -> bytes:
    """Return a file's content, unpacked if it is gzip, bzip2, xz or Zstandard.

    The content decides which it is, and not the name. A file that unpacks to more than the limits
    allow raises a `LimitError`.
    """
    from xopen import xopen

    try:
        raw = path.read_bytes()
    except FileNotFoundError as error:
        raise MissingFileError(f"There is no file {path}. Check the path.") from error
    except IsADirectoryError as error:
        raise DataError(f"{path} is a folder. Give the path of a file.") from error
    except OSError as error:
        raise DataError(f"{brief(str(path), 200)} cannot be read: {error.strerror}.") from error
    most = max(limits.UNPACKED_BYTES, limits.UNPACKED_RATIO * len(raw))
    content = io.BytesIO()
    try:
        with xopen(io.BytesIO(raw), "rb", threads=0) as stream:
            while content.tell() <= most and (part := stream.read(2**22)):
                content.write(part)
    except Exception as error:  # each decompressor has its own class of errors
        raise DataError(f"{path} is truncated or damaged ({error}). Fetch it again.") from error
    if content.tell() > most:
        raise LimitError(
            f"{path} unpacks to more than {most:,} bytes, from {len(raw):,}. If you trust it, "
            "unpack it first."
        )
    return content.getvalue()


def _likeliest_encoding(raw: bytes) -> str | None:
    """Return the one of `_ENCODINGS` that chardet finds likeliest, or None if none fits."""
    import chardet

    guesses = chardet.detect_all(
        raw,
        ignore_threshold=True,
        include_encodings=_ENCODINGS,
        max_bytes=len(raw) + 1,
        compat_names=False,
    )
    # Windows-1252 is far commoner than the others, so it wins a close call, as over "Genève".
    best = max(guesses, key=lambda g: g["confidence"] * (2 if g["encoding"] == "cp1252" else 1))
    return best["encoding"]


def read_text(path: Path, encoding: str | None = None) -> str:
    """Return a file's text, in `encoding` or else in the one of `_ENCODINGS` that chardet finds.

    Raises `NotTextError` for a file with null characters, which no text holds.
    """
    raw = read_bytes(path)
    # chardet names no encoding for text with many control characters, such as a separator \x01.
    codec = encoding or _likeliest_encoding(raw) or "utf-8"
    try:
        text = raw.decode(codec)
    except LookupError as error:
        raise DataError(f"There is no encoding {encoding!r}. Try 'utf-8'.") from error
    except UnicodeDecodeError as error:
        if not encoding and b"\0" in raw:
            raise _not_text(path) from error
        line = raw.count(b"\n", 0, error.start) + 1
        raise DataError(
            f"{path}, line {line}: the byte {raw[error.start]:#04x} is not {codec}. Save the file "
            "as UTF-8. For a table, you can instead give its encoding= to mp.read_csv."
        ) from error
    if "\0" in text:
        raise _not_text(path)
    return text.removeprefix("\ufeff")


def _not_text(path: Path) -> NotTextError:
    return NotTextError(
        f"{path} holds null bytes, so it is binary data and not text. If it is an Excel workbook "
        "or a Parquet, Stata or SPSS file, give its path to mp.learn, with the usual suffix. If it "
        "is text after all, save it as UTF-8 without null characters."
    )
