"""How well learned models agree with the two-way tables of their own rows.

A share P(a | b) counts if b has 200 rows. It is wrong if the model is more than 0.05 and more than
four standard errors from it. The shares here come from pandas and the evaluator, and not from
`residuals`. Each table is learned as it comes. It takes the names of some tables and learners.
"""

import sys
from functools import partial

import numpy as np
import pandas as pd

import mlrpoly as mp
from benchmarks import common

TABLES = {
    "attrition": partial(common.r_table, "modeldata", "attrition"),
    "credit_data": partial(common.r_table, "modeldata", "credit_data"),
    "mlc_churn": partial(common.r_table, "modeldata", "mlc_churn"),
    "bfi": partial(common.r_table, "psych", "bfi"),
    "letter": lambda: pd.read_csv(common.data_file("tables/letter.csv")),
    "diamonds": partial(common.r_table, "ggplot2", "diamonds"),
    "lending_club": partial(common.r_table, "modeldata", "lending_club"),
    "hpc_data": partial(common.r_table, "modeldata", "hpc_data"),
}
LEARNERS = {"default": None, "auto": "auto", "factored": mp.Factored(), "trees": mp.HiddenTrees()}


def gaps(d: mp.Distribution, table: pd.DataFrame) -> tuple[float, int, int]:
    """The worst gap, the number of wrong shares, and the number of those that are off by 0.1."""
    columns = {
        v.name: pd.cut(table[v.name], [-np.inf, *v.edges, np.inf], labels=v.states)
        if v.edges
        else table[v.name]
        for v in d.variables
    }
    worst, wrong, far = 0.0, 0, 0
    evaluator = d.compile()
    for given in d.variables:
        models = evaluator.posteriors(pd.DataFrame({given.name: given.states}))
        for asked in columns.keys() - {given.name}:
            model = models[asked].set_axis(given.states)
            counts = pd.DataFrame({"b": columns[given.name], "a": columns[asked]}).value_counts()
            counts = counts.unstack().reindex_like(model).fillna(0).to_numpy()
            rows = counts.sum(axis=1, keepdims=True)
            shares = counts / np.maximum(rows, 1)
            gap = np.abs(shares - model.to_numpy()) * (rows >= 200)
            errors = np.sqrt(shares * (1 - shares) / np.maximum(rows, 1))
            worst = max(worst, gap.max())
            wrong += int(((gap > 0.05) & (gap > 4 * errors)).sum())
            far += int(((gap > 0.1) & (gap > 4 * errors)).sum())
    return float(worst), wrong, far


def main() -> None:
    learners = {name: LEARNERS[name] for name in sys.argv if name in LEARNERS} or LEARNERS

    def rows():
        for name in [name for name in sys.argv if name in TABLES] or TABLES:
            table = TABLES[name]()
            for kind, terms in learners.items():
                time, d = common.timed(partial(mp.learn, table, terms=terms))
                yield [name, kind, *gaps(d, table), time]

    common.print_machine()
    header = ["Data", "Learner", "Worst gap", "Wrong shares", "By over 0.1", "Fit, s"]
    common.print_table("Two-way tables", header, rows())


if __name__ == "__main__":
    main()
