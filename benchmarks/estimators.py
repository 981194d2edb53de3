"""The scikit-learn estimators beside `CategoricalNB`, `SimpleImputer` and `KNNImputer`.

The class is the last column. For imputation, a fifth of the cells of all rows are hidden at random.
"""

from collections import defaultdict

import numpy as np
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.naive_bayes import CategoricalNB

from benchmarks import common
from benchmarks.networks import as_codes
from mlrpoly.sklearn import MLRClassifier, MLRImputer


def nearest_neighbours(train, test, sizes: list[int]) -> np.ndarray:
    """On one-hot columns, since the codes have no order; the likeliest state wins."""

    def one_hot(rows):
        cells = np.repeat(rows, sizes, axis=1)
        return np.where(
            np.isnan(cells), np.nan, cells == np.concatenate(list(map(np.arange, sizes)))
        )

    filled = KNNImputer(keep_empty_features=True).fit(one_hot(train)).transform(one_hot(test))
    return np.stack([part.argmax(1) for part in np.split(filled, np.cumsum(sizes)[:-1], 1)], 1)


def measure(name: str) -> list[str]:
    rng, found = np.random.default_rng(0), defaultdict(list)
    for pair in common.splits(name):
        sizes = [len(column.cat.categories) for _, column in pair[0].items()]
        train, test = (as_codes(rows).to_numpy() for rows in pair)
        for kind, model in enumerate((MLRClassifier(), CategoricalNB(min_categories=sizes[:-1]))):
            model.fit(train[:, :-1], train[:, -1])
            found[kind].append(model.score(test[:, :-1], test[:, -1]))
        gaps = [np.where(rng.random(rows.shape) < 0.2, np.nan, rows) for rows in (train, test)]
        imputers = MLRImputer(), SimpleImputer(strategy="most_frequent")
        filled = [imputer.fit(gaps[0]).transform(gaps[1]) for imputer in imputers]
        for kind, cells in enumerate([*filled, nearest_neighbours(*gaps, sizes)], 2):
            found[kind].append((cells == test)[np.isnan(gaps[1])].mean())
    return [name, *(f"{np.mean(shares):.1%}" for shares in found.values())]


def main() -> None:
    common.print_table(
        "Test rows classed rightly, and hidden cells filled rightly",
        ["Data", "MLRClassifier", "CategoricalNB", "MLRImputer", "SimpleImputer", "KNNImputer"],
        map(measure, common.TABLES),
    )


if __name__ == "__main__":
    main()
