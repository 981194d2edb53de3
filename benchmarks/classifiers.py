"""`MLRClassifier` beside scikit-learn's logistic regression and boosting, over three folds.

Each is scored on whole rows, and with 30% of the cells hidden. For those, logistic regression takes
means, and boosting is trained again with three more copies of the rows that have cells hidden.
The classifier's constants were chosen on the tables of the practice set, and on no others. It takes
the names of some tables.
"""

import sys
import warnings
from functools import partial

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import log_loss, roc_auc_score

from benchmarks import common
from mlrpoly.sklearn import MLRClassifier

PRACTICE = {
    "credit_data": ("modeldata", "Status"),
    "attrition": ("modeldata", "Attrition"),
    "mlc_churn": ("modeldata", "churn"),
    "wa_churn": ("modeldata", "churn"),
    "HMDA": ("AER", "deny"),
    "OJ": ("ISLR", "Purchase"),
}
TABLES = PRACTICE | {
    "stackoverflow": ("modeldata", "Remote"),
    "lending_club": ("modeldata", "Class"),
    "TitanicSurvival": ("carData", "survived"),
    "Pima.te": ("MASS", "type"),
    "hpc_data": ("modeldata", "class"),
}


def hidden(rows: pd.DataFrame, seed: int) -> pd.DataFrame:
    return rows.mask(np.random.default_rng(seed).random(rows.shape) < 0.3)


def peers(train: pd.DataFrame, classes: pd.Series, tests: list[pd.DataFrame]) -> list:
    """The predictions of logistic regression and of boosting, each for whole and hidden rows."""
    numbers = train.select_dtypes("number")
    kinds = {
        n: pd.CategoricalDtype(c.dropna().unique()) for n, c in train.items() if n not in numbers
    }

    def linear(rows: pd.DataFrame) -> pd.DataFrame:
        scaled = (rows[numbers.columns] - numbers.mean()) / numbers.std().replace(0, 1)
        return pd.get_dummies(rows.astype(kinds).assign(**scaled.fillna(0)), dtype=float)

    logistic = LogisticRegressionCV(Cs=[0.03, 0.1, 0.3, 1, 10], cv=3, scoring="neg_log_loss")
    logistic.fit(linear(train), classes)
    boosting = partial(
        HistGradientBoostingClassifier, learning_rate=0.06, max_leaf_nodes=10, random_state=0
    )
    plain = boosting(max_iter=300, early_stopping=True).fit(train.astype(kinds), classes)
    copies = pd.concat([train, *(hidden(train, 10 + seed) for seed in range(3))])
    robust = boosting(max_iter=int(1.2 * plain.n_iter_), early_stopping=False)
    robust.fit(copies.astype(kinds), np.tile(classes, 4))
    return [
        [logistic.predict_proba(linear(rows)) for rows in tests],
        [
            m.predict_proba(rows.astype(kinds))
            for m, rows in zip((plain, robust), tests, strict=True)
        ],
    ]


def measure(name: str) -> list:
    package, target = TABLES[name]
    table = common.r_table(package, name)
    classes, folds, found = table.pop(target), np.arange(len(table)) % 3, []
    for fold in range(3):
        train, test, truth = table[folds != fold], table[folds == fold], classes[folds == fold]
        tests = [test, hidden(test, fold)]
        time, ours = common.timed(partial(MLRClassifier().fit, train, classes[folds != fold]))
        answers = [
            list(map(ours.predict_proba, tests)),
            *peers(train, classes[folds != fold], tests),
        ]
        losses = [log_loss(truth, pair[kind]) for kind in (0, 1) for pair in answers]
        whole = answers[0][0]
        auc = roc_auc_score(truth, whole[:, 1] if whole.shape[1] == 2 else whole, multi_class="ovr")
        found.append([*losses, auc, time])
    return np.mean(found, axis=0).tolist()


def main() -> None:
    warnings.simplefilter("ignore")
    results = {}

    def rows():
        for name in sys.argv[1:] or TABLES:
            results[name] = measure(name)
            yield [name, *results[name]]
        yield ["mean", *np.mean(list(results.values()), axis=0).tolist()]

    common.print_machine()
    kinds = ["mlrpoly", "Logistic", "Boosting"]
    header = ["Data", *kinds, *(f"{kind}, hidden" for kind in kinds), "AUC", "Fit, s"]
    common.print_table("Log-loss", header, rows())


if __name__ == "__main__":
    main()
