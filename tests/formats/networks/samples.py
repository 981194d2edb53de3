"""One small network in each format: C depends on A, which has two states, and B, with three."""

import numpy as np

from mlrpoly.formats.networks.reading import read_network

C_IS_YES = np.array([[0.9, 0.7, 0.6], [0.4, 0.2, 0.1]])
C_TABLE = np.stack([C_IS_YES, 1 - C_IS_YES], axis=-1)
JOINT = np.einsum("a,b,abc->abc", [0.2, 0.8], [0.5, 0.3, 0.2], C_TABLE)
CELLS = "0.9 0.1 0.7 0.3 0.6 0.4 0.4 0.6 0.2 0.8 0.1 0.9"

BIF_START = """network "N" { property note = "a; b" ; }
variable A { type discrete [ 2 ] { y, n }; property see http://example.org ; }
variable B { type discrete [ 3 ] { lo, mid, hi }; } // a comment
variable C { /* another; one */ type discrete [ 2 ] { y, n }; }
probability ( A ) { table 0.2, 0.8; }
probability ( B ) { table 0.5, 0.3, 0.2; }
"""
BIF = f"""{BIF_START}probability ( C | A, B ) {{
  (n, hi) 0.1, 0.9;
  (y, lo) 0.9, 0.1;
  (n, lo) 0.4, 0.6;
  default 0.7, 0.3;
  (y, hi) 0.6, /* why; not */ 0.4;
  ("n" "mid") 2e-1 .8;
}}
"""

YES_NO = '<state id="y"/><state id="n"/>'


def xdsl(node, genie='<genie version="1.0" name="N"/>'):
    return f"""<smile version="1.0" id="N"><nodes>
<cpt id="A">{YES_NO}<probabilities>0.2 0.8</probabilities></cpt>
<cpt id="B"><state id="lo"/><state id="mid"/><state id="hi"/>
<probabilities>0.5 0.3 0.2</probabilities></cpt>
{node}
</nodes><extensions>{genie}</extensions></smile>
"""


CPT = f'<cpt id="C">{YES_NO}<parents>A B</parents>\n<probabilities>{CELLS}</probabilities></cpt>'

NET = """net { node_size = (80 40); HR_Desc = "100% \\"sure\\"; {really}"; }
node A { label = "The first"; states = ("y" "n"); } % a comment; with "marks
discrete node B { states = ("lo" "mid" "hi"); }
node C { states = ("y" "n"); }
potential (A) { data = (0.2 0.8); }
potential (B |) { data = (0.5 0.3 0.2); experience = (10); }
potential (C | A B) {
  data = (((0.9 0.1) (0.7 0.3) (0.6 0.4))  % A=y; first
          ((0.4 0.6) (0.2 0.8) (0.1 0.9)));
}
"""

UAI = f"BAYES\n3\n2 3 2\n3\n1 0\n1 1\n3 0 1 2\n\n2\n0.2 0.8\n3\n0.5 0.3 0.2\n12\n{CELLS}\n"

SAMPLES = {"bif": BIF, "xdsl": xdsl(CPT), "net": NET, "uai": UAI}


def saved(folder, suffix, text):
    path = folder / f"network.{suffix}"
    path.write_bytes(text.encode())
    return path


def last_table(folder, suffix, text):
    return read_network(saved(folder, suffix, text)).tables[-1].values
