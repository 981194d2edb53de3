"""Run the code on pages of the manual, and check that it prints what the pages say.

    python scripts/run_page.py [--redraw] PAGE ...

A block marked `python` is executed, and one marked `pycon` is a doctest. The blocks of a page share
their names. With --redraw, the pictures that a page saves replace those in its folder images/.
"""

import contextlib
import doctest
import math
import re
import shutil
import sys
import tempfile
from pathlib import Path

# A fit differs a little between platforms. In an example with this flag, a number with a decimal
# point may be off by 0.03.
LEARNED = doctest.register_optionflag("LEARNED")
DECIMAL = re.compile(r"-?\d+\.\d+")


class Checker(doctest.OutputChecker):
    def check_output(self, want: str, got: str, optionflags: int) -> bool:
        if optionflags & LEARNED:
            for wanted, found in zip(DECIMAL.findall(want), DECIMAL.findall(got), strict=False):
                if not math.isclose(float(wanted), float(found), abs_tol=0.0301):
                    return False
            want, got = DECIMAL.sub("number", want), DECIMAL.sub("number", got)
        return super().check_output(want, got, optionflags)


def run_page(page: Path) -> int:
    """Run a page in the current folder, and return how many of its examples failed."""
    text, names = page.read_text(encoding="utf-8"), {"__name__": "page"}
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    runner = doctest.DocTestRunner(Checker(), verbose=False, optionflags=flags)
    for block in re.finditer(r"```(python|pycon)\n(.*?)```", text, re.DOTALL):
        kind, code = block.groups()
        if kind == "python":
            exec(code, names)
        else:
            line = text.count("\n", 0, block.start(2))
            test = doctest.DocTestParser().get_doctest(code, names, page.name, str(page), line)
            test.globs = names
            runner.run(test, clear_globs=False)
    return runner.failures


def main() -> int:
    pages = [Path(argument).resolve() for argument in sys.argv[1:] if argument != "--redraw"]
    if not pages:
        sys.exit(__doc__)
    failures = 0
    for page in pages:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            failures += run_page(page)
            if "--redraw" in sys.argv:
                for picture in Path().glob("*.png"):
                    shutil.copy(picture, page.parent / "images")
    print(f"{failures} examples failed." if failures else "Every example ran as its page says.")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
