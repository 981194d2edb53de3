"""The MLR columns of Tables 2 to 5 of Roth and Samdani (2009), ours beside theirs.

The WinMine and Gibbs figures are quoted from the paper and not measured.
"""

from collections import defaultdict
from functools import partial

import numpy as np

import mlrpoly as mp
from benchmarks import common

MODELS = ("F-1", "F-2", "F-3", "K-3")
PRUNE = {"primary-tumor": 0.8, "house-votes": 0.7}
SHARES = (0.3, 0.4, 0.5, 0.6)
DRAWS = 10  # queries per test row and setting

TABLE_2 = {
    ("primary-tumor", "Approx"): (-15.05, -15.22, -15.40, -16.37),
    ("primary-tumor", "Exact"): (-13.86, -14.15, -14.34, -15.23),
    ("house-votes", "Approx"): (-14.57, -14.98, -15.35, -16.82),
    ("house-votes", "Exact"): (-12.99, -13.55, -13.88, -16.22),
    ("letter", "Approx"): (-43.22, -44.26, -44.37),
    ("letter", "Exact"): (-44.14, -45.03, -44.90),
}
WINMINE = {"primary-tumor": -19.55, "house-votes": -12.97, "letter": -52.27}
# Milliseconds per query for each model, and for Gibbs sampling from very slow to fast.
TABLE_3 = {
    "primary-tumor": ((135, 67, 35, 103), "803, 446, 80"),
    "house-votes": ((85, 46, 25, 91), "644, 356, 64"),
    "letter": ((72, 37, 22), "11,118, 6,013, 1,165"),
}
# By table of the paper: the fit of its best F-1 model, that model's score, and its best network's.
TABLES_4_AND_5 = {
    4: {
        "primary-tumor": ("Exact", -6.23, -7.06),
        "house-votes": ("Exact", -5.77, -4.82),
        "letter": ("Approx", -19.93, -28.08),
    },
    5: {
        "primary-tumor": ("Exact", -4.22, -4.48),
        "house-votes": ("Exact", -3.84, -3.12),
        "letter": ("Exact", -13.60, -20.43),
    },
}


def query_score(evaluator: mp.Evaluator, test, table: int, seed: int) -> float:
    """Table 4 varies the share of query variables, and Table 5 the share of evidence."""
    rng, rows = np.random.default_rng(seed), test.iloc[np.tile(np.arange(len(test)), DRAWS)]
    settings = [(share, 0.3) if table == 4 else (0.3, share) for share in SHARES]
    return np.mean([evaluator.log_prob(*common.queries(rows, *p, rng)).mean() for p in settings])


def measure(name: str) -> dict:
    found = defaultdict(list)
    terms = [common.paper_terms(name, model) for model in (1, 2, 3)]
    if name in PRUNE:
        terms.append(mp.FixedSize(k=3, prune=PRUNE[name], max_terms=None))
    for fold, (train, test) in enumerate(common.splits(name)):
        found["independent"].append(common.independent_score(train, test))
        for model, setting in zip(MODELS, terms, strict=False):
            for fit in (mp.Approx(), mp.Exact()):
                evaluator = mp.learn(train, terms=setting, coefficients=fit).compile()
                kind = type(fit).__name__
                found[model, kind].append(evaluator.log_prob(test).mean())
                for table in (4, 5) if model == "F-1" else ():
                    found[table, kind].append(query_score(evaluator, test, table, fold))
            if fold == 0:
                rng = np.random.default_rng(0)
                rows = test.sample(4096, replace=True, random_state=rng)
                batch = map(evaluator.encode, common.queries(rows, 0.3, 0.3, rng))
                found[model].append(common.seconds(partial(evaluator.log_prob, *batch)) / 4.096)
    return {key: float(np.mean(values)) for key, values in found.items()}


def main() -> None:
    common.print_machine()
    ours = {name: measure(name) for name in common.SUPPORTS}

    def cells(texts: list[str]) -> list[str]:
        return texts + [""] * (len(MODELS) - len(texts))

    rows = []
    for (name, fit), theirs in TABLE_2.items():
        pairs = zip(MODELS, theirs, strict=False)
        scores = cells([f"{ours[name][model, fit]:.2f} ({paper:.2f})" for model, paper in pairs])
        rows.append([name, fit, *scores, f"{ours[name]['independent']:.2f}", f"({WINMINE[name]})"])
    header = ["Data", "Fit", *MODELS, "Independent columns", "WinMine"]
    common.print_table("Table 2: log-likelihood per test row, ours (paper)", header, rows)

    rows = []
    for name, (theirs, gibbs) in TABLE_3.items():
        pairs = zip(MODELS, theirs, strict=False)
        rows.append([name, *cells([f"{ours[name][m]:.2g} ({t})" for m, t in pairs]), f"({gibbs})"])
    header = ["Data", *MODELS, "Gibbs: very slow, slow, fast"]
    common.print_table("Table 3: milliseconds per query, ours (paper)", header, rows)

    rows = [
        [table, name, f"F-1 {fit}", f"{ours[name][table, fit]:.2f} ({mlr:.2f})", f"({network})"]
        for table, best in TABLES_4_AND_5.items()
        for name, (fit, mlr, network) in best.items()
    ]
    header = ["Table", "Data", "Model", "Score", "Network, by Gibbs"]
    common.print_table("Tables 4 and 5: log P(query | evidence), ours (paper)", header, rows)


if __name__ == "__main__":
    main()
