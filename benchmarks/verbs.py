"""The verbs of the algebra on models: seconds for each question, after a check of its answer.

`a` and `b` are default fits to the odd and the even rows of a table, or a network and its tables
refitted to 3,000 draws. `e` is a product of two indicators. Name models to run only those.
"""

import sys
from collections.abc import Callable
from typing import Any

import mlrpoly as mp
from benchmarks import common

NETWORKS = ("alarm", "hepar2")
TIMEOUT = 10


def models(name: str) -> tuple[mp.Distribution, mp.Distribution]:
    if name in NETWORKS:
        a = mp.BayesNet(common.data_file(f"networks/{name}.bif"))
        return a, mp.learn(a.sample(3000, rng=0), terms=mp.Graph(a.parents))
    if name == "bfi":
        table = common.r_table("psych", "bfi").iloc[:, :25].astype("category")
    else:
        table = next(common.splits(name))[0]
    return mp.learn(table.iloc[::2]), mp.learn(table.iloc[1::2])


def timed(work: Callable[[], Any], is_right: Callable[[Any], Any]) -> float | str:
    try:
        seconds, answer = common.timed(work)
        assert is_right(answer)
    except mp.LimitError:
        return "out of time"
    return seconds


def row(name: str) -> list:
    a, b = models(name)
    x, y = (mp.indicator(v, v.states[0]) for v in (a.variables[1], a.variables[-1]))
    e = x * y
    chance = a.prob(x, given=~e)
    return [
        name,
        a.form,
        timed(lambda: (2 * a - a * e).check_positivity(TIMEOUT), bool),
        timed(lambda: (a - a * e).normalize(), lambda d: abs(d.prob(x) - chance) < 1e-12),
        timed(lambda: (a - a * e).nonnegative_expansion(), lambda p: p == a - a * e),
        timed(lambda: (a - b).check_positivity(TIMEOUT), lambda verdict: not verdict),
        timed(lambda: a.isclose(b, timeout=TIMEOUT), lambda is_close: not is_close),
        timed(lambda: a.most_probable(5, timeout=TIMEOUT), lambda cases: len(cases) == 5),
    ]


def ratio_row(name: str) -> list:
    a, b = models(name)
    t = mp.parameter("t")
    return [name, timed(lambda: (b - t * a).nonnegative_when(t), lambda found: found.sup > 0)]


def main() -> None:
    common.print_machine()
    names = sys.argv[1:] or [*common.TABLES, *common.BINARY, "bfi", *NETWORKS]
    questions = ["`2*a - a*e` proved", "`a - a*e` normalized", "and rewritten", "`a - b` refuted"]
    header = ["Model", "Form", *questions, "`isclose`", "`most_probable(5)`"]
    common.print_table("Seconds", header, map(row, names))
    ratios = (ratio_row(name) for name in names if name in NETWORKS)
    common.print_table("`(b - t*a).nonnegative_when(t)`", ["Network", "Seconds"], ratios)


if __name__ == "__main__":
    main()
