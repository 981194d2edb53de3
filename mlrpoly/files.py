"""Reading files whatever their compression and encoding, and writing them whole or not at all."""

from __future__ import annotations

import bz2
import codecs
import gzip
import io
import lzma
import os
import secrets
import shutil
import zlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from mlrpoly import limits
from mlrpoly.errors import ArgumentError, DataError, LimitError, MissingFileError, brief

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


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
    finally:
        draft.unlink(missing_ok=True)


def read_bytes(path: Path) -> bytes:
    """A file's content, unpacked if it is gzip, bzip2 or xz, whatever its name."""
    try:
        raw = path.read_bytes()
    except FileNotFoundError as error:
        raise MissingFileError(f"There is no file {path}. Check the path.") from error
    except IsADirectoryError as error:
        raise DataError(f"{path} is a folder. Give the path of a file.") from error
    except OSError as error:
        raise DataError(f"{brief(str(path), 200)} cannot be read: {error.strerror}.") from error
    stream: io.BufferedIOBase
    if raw.startswith(b"\x1f\x8b"):
        stream = gzip.GzipFile(fileobj=io.BytesIO(raw))
    elif raw.startswith(b"BZh") and raw[4:10] == b"1AY&SY":
        stream = bz2.BZ2File(io.BytesIO(raw))
    elif raw.startswith(b"\xfd7zXZ\0"):
        stream = lzma.LZMAFile(io.BytesIO(raw))  # noqa: SIM115 (it holds no file)
    else:
        return raw
    most, parts = max(limits.UNPACKED_BYTES, limits.UNPACKED_RATIO * len(raw)), []
    try:
        while part := stream.read(2**22):
            parts.append(part)
            if len(parts) * 2**22 > most:
                raise LimitError(
                    f"{path} unpacks to more than {most:,} bytes, from {len(raw):,}. If you trust "
                    "it, unpack it first."
                )
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise DataError(f"{path} is truncated or damaged ({error}). Fetch it again.") from error
    return b"".join(parts)


def read_text(path: Path, encoding: str | None = None) -> str:
    """A file's text. Without `encoding`: as its mark says, or UTF-16, UTF-8 or Windows-1252."""
    raw = read_bytes(path)
    if raw.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1\x15")):
        raise DataError(f"{path} is a workbook, an archive or a Parquet file. Export it as text.")
    for attempt in [encoding] if encoding else _likely_encodings(raw):
        try:
            text = raw.decode(attempt)
        except LookupError as error:
            raise DataError(f"There is no encoding {attempt!r}. Try 'utf-8'.") from error
        except UnicodeDecodeError as error:
            line = raw.count(b"\n", 0, error.start) + 1
            problem = f"line {line}: the byte {raw[error.start]:#04x} is not {attempt}"
            continue
        if "\0" not in text:
            return text.removeprefix("\ufeff")
        problem = f"line {text.count(chr(10), 0, text.index(chr(0))) + 1}: there is a NUL character"
    raise DataError(f"{path}, {problem}. Save the file as UTF-8, or name its encoding=.")


def _likely_encodings(raw: bytes) -> list[str]:
    for mark, encoding in _MARKS:
        if raw.startswith(mark):
            return [encoding]
    even, odd = raw[:4096:2].count(0), raw[1:4096:2].count(0)
    if max(even, odd) > min(len(raw), 4096) / 8:  # the high bytes of digits, commas and line ends
        return ["utf-16-be" if even > odd else "utf-16-le"]
    # Where most accents are sound UTF-8, the rest is damage and not another code page.
    text = raw.decode("utf-8", "replace")
    broken = text.count("\ufffd")
    sound = len(text) - len(text.encode("ascii", "ignore")) - broken
    return ["utf-8"] if sound >= broken else ["utf-8", "cp1252"]
