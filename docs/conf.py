"""Settings of the documentation site. Build it with: python3 scripts/run.py docs"""

import re

from docutils import nodes
from docutils.utils.math.latex2mathml import tex2mathml
from sphinx.application import Sphinx
from sphinx.writers.html5 import HTML5Translator

import mlrpoly

project = "mlrpoly"
release = mlrpoly.__version__

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinx_copybutton"]
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3

# Docstrings mark code with single backquotes, and describe each argument's type in words.
default_role = "literal"
autodoc_typehints = "none"
autodoc_member_order = "groupwise"
napoleon_use_ivar = True
add_module_names = False
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"mlrpoly {release}"
html_show_copyright = False
html_math_renderer = "mathml"
smartquotes_action = "D"  # only dashes, so that a quoted label stays as Python writes it

# The copy button leaves out the prompts and the output of an interactive example.
copybutton_prompt_text = r">>> |\.\.\. ?"
copybutton_prompt_is_regexp = True


def write_formula(writer: HTML5Translator, node: nodes.math | nodes.math_block) -> None:
    """Write a formula as MathML, which a browser draws with no script and no network."""
    writer.body.append(tex2mathml(node.astext(), as_block=isinstance(node, nodes.math_block)))
    raise nodes.SkipNode


def mark_fields(app: Sphinx, kind: str, name: str, thing: object, options: object, lines) -> None:
    """Turn "Returns:", "Cost: ..." and "Raises: nothing." into fields, and leave the rest.

    Napoleon does not know the last two. In the first, it would take any text before a colon for a
    type.
    """
    is_in_paragraph = False
    for number, line in enumerate(lines):
        if re.match(r"Returns:$|(Cost|Raises): \S", line):
            lines[number], is_in_paragraph = f":{line}", True
        elif is_in_paragraph and line:
            lines[number] = f"    {line.strip()}"
        else:
            is_in_paragraph = False


def setup(app: Sphinx) -> None:
    app.add_html_math_renderer("mathml", (write_formula, None), (write_formula, None))
    app.connect("autodoc-process-docstring", mark_fields, priority=400)  # before Napoleon
