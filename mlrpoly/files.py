"""Reading files whatever their compression and encoding, and writing them whole or not at all."""

from __future__ import annotations

import io
import os
import re
import secrets
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from mlrpoly import limits
from mlrpoly.errors import ArgumentError, DataError, LimitError, MissingFileError, brief

_SWAPPED_ENDS = "\u0a00\u0d00"  # line ends in UTF-16, read in the wrong byte order
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
# It says nothing of the encoding, and chardet would take a first column "BMI" for a bitmap's mark.
_ASCII_START = re.compile(rb"\A(?:[ -~]{2})++")
_END_MARK = b"\x1a"  # of DOS


class NotTextError(DataError):
    """A file that holds something other than text."""


def as_path(value: object) -> Path:
    if not isinstance(value, str | os.PathLike) or "\0" in str(value):
        raise ArgumentError(f"A path must be text or a Path, not {brief(value)}.")
    return Path(os.path.expanduser(value))


def write_whole(path: Path, parts: Iterable[bytes]) -> None:
    """Replace a file in one step, so that a failure leaves the old one as it was."""
    target = path.resolve()  # a link stays a link
    if not target.parent.is_dir():
        raise MissingFileError(f"There is no folder {path.parent}. Create it first.")
    if target.exists() and not target.is_file():
        raise DataError(f"{path} is a folder or a device. Give the path of a file.")
    draft = target.with_name(f".{secrets.token_hex(8)}.part")
    try:
        with draft.open("xb") as file:
            with suppress(FileNotFoundError):
                shutil.copymode(target, draft)
            file.writelines(parts)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, str(path)) from None  # and not the draft's name
    finally:
        with suppress(OSError):
            draft.unlink()


def read_bytes(path: Path) -> bytes:
    """A file's content, unpacked if it is gzip, bzip2, xz or Zstandard, whatever its name."""
    from xopen import xopen

    try:
        raw = path.read_bytes()
    except FileNotFoundError as error:
        raise MissingFileError(f"There is no file {path}. Check the path.") from error
    except IsADirectoryError as error:
        raise DataError(f"{path} is a folder. Give the path of a file.") from error
    except OSError as error:
        raise DataError(f"{brief(str(path), 200)} cannot be read: {error.strerror}.") from error
    most, content = max(limits.UNPACKED_BYTES, limits.UNPACKED_RATIO * len(raw)), io.BytesIO()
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


def read_text(path: Path, encoding: str | None = None) -> str:
    """A file's text. Without `encoding`, it is UTF-8, UTF-16, UTF-32 or Windows-1252."""
    import chardet

    raw = read_bytes(path)
    if guessed := not encoding:
        telling = _ASCII_START.sub(b"", raw.rstrip(_END_MARK))
        found = chardet.detect(telling, include_encodings=_ENCODINGS, max_bytes=len(raw) + 1)
        encoding = found["encoding"]
    try:
        text = raw.decode(encoding) if encoding else None
    except LookupError as error:
        raise DataError(f"There is no encoding {encoding!r}. Try 'utf-8'.") from error
    except UnicodeDecodeError as error:
        if guessed and b"\0" in raw:
            text = None
        else:
            line = raw.count(b"\n", 0, error.start) + 1
            raise DataError(
                f"{path}, line {line}: the byte {raw[error.start]:#04x} is not {encoding}. Save "
                "the file as UTF-8, or name its encoding=."
            ) from error
    if text is None or "\0" in text:
        raise NotTextError(
            f"{path} holds binary data, and not text. If it is an Excel workbook or a Parquet, "
            "Stata or SPSS file, give its path to mp.learn, with the usual suffix. If it is text "
            "after all, name its encoding=."
        )
    if (
        guessed
        and not any(end in text for end in "\n\r")
        and any(end in text for end in _SWAPPED_ENDS)
    ):
        raise DataError(
            f"{path} is UTF-16 with no mark of its byte order, which cannot be told for sure. Save "
            "it as UTF-8, or give encoding='utf-16-le' or 'utf-16-be'."
        )
    return text.removeprefix("\ufeff")
