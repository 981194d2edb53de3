"""Whatever the readers are fed, they answer with a result or an MLRError."""

import gzip
import json
import warnings
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mlrpoly as mp
from mlrpoly.formats import saved
from mlrpoly.tables.reading.arff import read_arff
from tests.support import ROOT

LARGE = ("wide", "conditioned")
MODELS = [path for path in sorted(ROOT.glob("tests/formats/version_*/*")) if path.stem not in LARGE]
PIECES = [*"\"',;|\t\n\r\0 ()[]=*/~^-+.%e019xé\\\x1f\ufeff", "**", "9" * 30, "1e999", "p cnf", "NA"]
NESTED = b"2*sum(#1: table(#1, x: {{1, -2}, {3, 1/2}})*table(#1: {1, 2}))*table((y, ~y): {1, 0.5})"
often = settings(max_examples=5 * settings().max_examples)


@st.composite
def damaged(draw, originals):
    content = draw(st.sampled_from(originals))
    for _ in range(draw(st.integers(1, 4))):
        start = draw(st.integers(0, len(content)))
        piece = draw(st.sampled_from(PIECES).map(str.encode) | st.binary(max_size=3))
        content = content[:start] + piece + content[start + draw(st.sampled_from([0, 1, 3, 99])) :]
    return content


@pytest.fixture(scope="module")
def attempt(tmp_path_factory):
    path = tmp_path_factory.mktemp("damaged") / "file"

    def attempt(reader, content):
        path.write_bytes(content)
        with suppress(mp.MLRError), warnings.catch_warnings():
            warnings.simplefilter("ignore", mp.MLRWarning)
            return reader(path)

    return attempt


@often
@given(
    damaged([b'1 + 2.5e-3*x*~y - (1/3 + [A="a b"])**2', b"(0.5*~x + x)*([A=c] + 2*[A=1])", NESTED])
)
def test_parse(content):
    variables = [mp.Variable("A", ["a b", "c", 1])]
    with suppress(mp.MLRError):
        p = mp.parse(content.decode(errors="replace"), variables)
        assert mp.parse(str(p), p.variables) == p


@often
@given(
    content=damaged([b"c note\np cnf 3 2\n1 -2 0\n2 3 0\n%\n0\n", gzip.compress(b"1 0", mtime=0)])
)
def test_from_cnf(attempt, content):
    assert isinstance(attempt(mp.from_cnf, content), mp.Polynomial | None)


TABLES = [
    "Id,Pets?,,Age\n,Cat,Dog,Response\n1,Cat,,3\n2,,Dog,4\nTotal,,,7\n",
    'Title\na;b;c\n1,5;"x;y";\n2;é;NA\n',
    "a,b\r\n1,True\r\n2.5,False\r\n",
    "a\n1\n\n2\n",
]


@often
@given(
    content=damaged([text.encode(code) for text in TABLES for code in ("utf-8", "utf-16")]),
    header=st.booleans(),
)
def test_read_csv(attempt, content, header):
    table = attempt(lambda path: mp.read_csv(path, header=header), content)
    assert table is None or table.columns.is_unique


ARFF = b"@relation r\n@attribute a {x,'y z'}\n@attribute b real\n@data\nx,1\n{0 'y z'},{1}\n?,2\n"


@often
@given(content=damaged([ARFF]))
def test_read_arff(attempt, content):
    table = attempt(read_arff, content)
    assert table is None or table.shape[1] in (1, 2)


@given(content=damaged([path.read_bytes() for path in MODELS]))
def test_load_notices_any_changed_byte(attempt, content):
    whole = content in [path.read_bytes() for path in MODELS]
    assert (attempt(mp.load, content) is not None) == whole


JUNK = st.sampled_from([None, True, -1, 0, 2**70, 0.5, float("nan"), "", "x", "Pow", [], [[]], {}])


@often
@given(original=st.sampled_from(MODELS), data=st.data())
def test_load_of_a_damaged_file_with_a_right_checksum(attempt, original, data):
    text, body = saved.unpack(original)
    node = header = json.loads(text)
    while True:
        key = data.draw(st.sampled_from(list(node) if type(node) is dict else range(len(node))))
        if not (node[key] and isinstance(node[key], dict | list) and data.draw(st.integers(0, 7))):
            break
        node = node[key]
    if data.draw(st.integers(0, 3)):
        node[key] = data.draw(JUNK)
    else:
        place = data.draw(st.integers(0, len(body) - 1))
        body = body[:place] + data.draw(st.binary(min_size=1, max_size=1)) + body[place + 1 :]
    p = attempt(mp.load, b"".join(saved.pack(header, body)))
    assert p is None or (repr(p) and repr(getattr(p, "report", None)))
