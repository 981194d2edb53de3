"""Opens a network's file with the reader that its suffix names."""

from __future__ import annotations

import re
from pathlib import Path

from mlrpoly.base.files import read_text
from mlrpoly.errors import ArgumentError
from mlrpoly.formats.networks import bif, hugin, uai, xdsl
from mlrpoly.formats.networks.builder import NetworkFile
from mlrpoly.formats.networks.data import NetworkData

_TEXT_READERS = {".bif": bif.read, ".net": hugin.read, ".uai": uai.read}
_COMPRESSED = re.compile(r"\.(gz|bz2|xz|zst)$")


def read_network(path: Path) -> NetworkData:
    """Read a BIF, XDSL, NET or UAI file, which may be compressed."""
    suffix = Path(_COMPRESSED.sub("", path.name.lower())).suffix
    if suffix == ".xdsl":
        return xdsl.read(path)
    if suffix not in _TEXT_READERS:
        raise ArgumentError(
            f"{path} does not end in .bif, .xdsl, .net or .uai. If it has one of those formats, "
            "rename it. Read other formats with pyagrum.loadBN or a reader of pgmpy, and give the "
            "network."
        )
    return _TEXT_READERS[suffix](opened(path))


def opened(path: Path) -> NetworkFile:
    text = read_text(path).rstrip("\x1a")  # DOS programs end a file with this mark
    return NetworkFile(path, re.sub(r"\r\n?", "\n", text))
