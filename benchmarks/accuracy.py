"""Test log-likelihood, size and time of our learners, on two cores.

It takes the names of some data sets, of some learners, or both.
"""

import os
import sys
from collections import defaultdict
from functools import partial

import numpy as np

import mlrpoly as mp
from benchmarks import common, paper

LEARNERS = {
    "default": None,
    "trees": mp.HiddenTrees(),
    "auto": "auto",
    "grown": mp.Grown(),
}
GROWN = ("house-votes", "primary-tumor", "letter", "nltcs")


def measure(name: str, kind: str, terms) -> dict:
    """Means over the folds."""
    found = defaultdict(list)
    for fold, (train, test) in enumerate(common.splits(name)):
        made = []
        fit = partial(common.timed, partial(mp.learn, train, terms=terms))
        found["peak"].append(common.extra_megabytes(lambda f=fit, m=made: m.extend(f()))[1])
        time, d = made
        evaluator = d.compile(threads=1)
        logs, rows = evaluator.log_prob(test), evaluator.encode(test.sample(512, replace=True))
        query = common.seconds(partial(evaluator.log_prob, rows), 1) / len(rows) * 1e6
        for key, value in {
            "score": logs.mean(),
            "size": d.size,
            "fit": time,
            "query": query,
        }.items():
            found[key].append(value)
        for table in (4, 5) if kind == "default" and name in common.SUPPORTS else ():
            found[table].append(paper.query_score(evaluator, test, table, fold))
        if name == "dna":
            near = has_near_twin(train, test)
            found["twins"], found["others"] = [near.mean()], [logs[~near].mean()]
    return {key: float(np.mean(values)) for key, values in found.items()}


def has_near_twin(train, test) -> np.ndarray:
    """For binary rows, whether some training row differs in at most a tenth of the columns."""
    known, fresh = (rows.to_numpy(float) for rows in (train, test))
    differences = fresh @ (1 - known).T + (1 - fresh) @ known.T
    return differences.min(axis=1) <= train.shape[1] / 10


def main() -> None:
    os.environ["NUMBA_NUM_THREADS"] = "2"
    common.print_machine()
    mp.learn(common.synthetic(2000), terms="auto")  # loads the kernels
    results = {}

    def rows():
        kinds = [kind for kind in LEARNERS if kind in sys.argv] or LEARNERS
        for name in [n for n in sys.argv[1:] if n not in kinds] or common.TABLES + common.BINARY:
            for kind in (kind for kind in kinds if kind != "grown" or name in GROWN):
                terms = LEARNERS[kind]
                r = results[name, kind] = measure(name, kind, terms)
                yield [
                    name,
                    kind,
                    f"{r['score']:.3f}",
                    round(r["size"]),
                    r["fit"],
                    r["query"],
                    r["peak"],
                ]

    header = ["Data", "Learner", "Score", "Size", "Fit, s", "Row, µs", "Peak of the process, MB"]
    common.print_table("Log-likelihood per test row", header, rows())
    common.print_table(
        "dna without the test rows that nearly repeat a training row",
        ["Learner", "Share of such rows", "Score of the others"],
        (
            [kind, r["twins"], f"{r['others']:.2f}"]
            for (_, kind), r in results.items()
            if "twins" in r
        ),
    )
    common.print_table(
        "log P(query | evidence), as in the paper's Tables 4 and 5",
        ["Table", "Data", "Default", "The paper's best MLR", "The paper's best network"],
        (
            [table, name, f"{results[name, 'default'][table]:.2f}", f"{mlr:.2f}", f"{network:.2f}"]
            for table, best in paper.TABLES_4_AND_5.items()
            for name, (_, mlr, network) in best.items()
            if (name, "default") in results
        ),
    )


if __name__ == "__main__":
    main()
