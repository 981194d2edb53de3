"""How much more often a model recovers the answers of its own people than those of strangers.

The model sees some people once, and a fifth of them twice. Given most of a person's answers, it
imputes the rest, and recovers that person if all are right. The people and the strangers then swap,
so that no difference between the two groups counts. It takes the names of some tables.
"""

import sys

import numpy as np
import pandas as pd

import mlrpoly as mp
from benchmarks import common

TABLES = {  # the rows, the number of people, and the number of answers that are known
    "bfi": (lambda: common.r_table("psych", "bfi").iloc[:, :25], 200, 15),
    "dna": (lambda: next(common.splits("dna"))[0], 700, 150),
    "jester": (lambda: next(common.splits("jester"))[0], 300, 80),
    "letter": (lambda: common.read_table("letter"), 1000, 11),
    "soybean": (lambda: common.read_table("soybean"), 200, 22),
}
LEARNERS = {
    "default": None,
    "auto": "auto",
    "Factored(size=128)": mp.Factored(size=128),
    "Classes(100)": mp.Classes(100, starts=4),
}


def recovered(model: mp.Distribution, people: pd.DataFrame, n_known: int) -> float:
    hidden = list(people)[n_known:]
    filled = model.compile().impute(people.assign(**dict.fromkeys(hidden)))
    return (filled[hidden].astype(str) == people[hidden]).all(axis=1).mean()


def measure(name: str) -> list[str]:
    read, n_people, n_known = TABLES[name]
    table = read().dropna().astype(str).drop_duplicates().sample(2 * n_people, random_state=0)
    states = {column: sorted(set(cells)) for column, cells in table.items()}
    halves, n_repeats, found = [table[:n_people], table[n_people:]], n_people // 5, [name]
    for terms in LEARNERS.values():
        shares = []
        for people, strangers in (halves, halves[::-1]):
            model = mp.learn(pd.concat([people, people[:n_repeats]]), terms=terms, states=states)
            groups = people[n_repeats:], strangers[n_repeats:]
            shares.append([recovered(model, group, n_known) for group in groups])
        found.append("{:.1%}, {:.1%}".format(*np.mean(shares, axis=0)))
    return found


if __name__ == "__main__":
    common.print_machine()
    title = "People who appear once, and strangers, who are recovered"
    common.print_table(title, ["Data", *LEARNERS], map(measure, sys.argv[1:] or TABLES))
