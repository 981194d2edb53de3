"""Make one object of every public kind, and write down what each of them answers.

Run with a release on the path, this script writes that release's pickle of them all:

    python make_pickles.py everything_<commit>.pickle
"""

import pickle
import sys

import numpy as np
import pandas as pd
import sympy

import mlrpoly as mp

TABLE = pd.DataFrame(
    {
        "sky": ["grey", "blue", "grey", "blue", "grey", "red"] * 5,
        "rain": [1, 0, 1, 0, 0, 1] * 5,
        "mm": [0.5 * (7 * row % 23) for row in range(30)],
    }
)
GAPS = TABLE.assign(sky=TABLE.sky.where(TABLE.index % 7 > 0))


def raised(call):
    try:
        call()
    except mp.MLRError as error:
        return error


def objects():
    """Return the objects by name. The first release lacks the later kinds."""
    x, y, z = mp.booleans("x y z")
    factored = {"terms": mp.Factored(max_terms=2), "bins": 2}
    d = mp.learn(TABLE, **factored)
    ev = d.compile("numpy", extra="ignore")
    made = {
        "expanded": 1 - 2 * x * ~y,
        "wide": 2.0**-1000 * x * 2.0**-1000,
        "gamma": sympy.gamma(sympy.Symbol("s")) * x,
        "learned": d,
        "variables": d.variables,
        "report": d.report,
        "evaluator": ev,
        "rows": ev.encode(TABLE[:4]),
        "encoding": (1 - x - y).to_cnf(),
        "optimum": (3 - 3 * x + y).minimize(),
        "positivity": (2 - 3 * x).check_positivity(),
        "settings": [mp.Factored(max_terms=2), mp.Grown(5), mp.Exact(), mp.Range(above=1)],
        "negative": raised((1 - 2 * x).normalize),
        "missing": raised(lambda: mp.load("absent.mlr")),
        "density": mp.sklearn.MLRDensity(**factored).fit(TABLE),
        "classifier": mp.sklearn.MLRClassifier(**factored).fit(TABLE[["sky", "mm"]], TABLE.rain),
        "imputer": mp.sklearn.MLRImputer(**factored).fit(TABLE),
    }
    if not hasattr(mp, "bootstrap"):
        return made
    trees = mp.learn(TABLE, terms=mp.HiddenTrees(hidden_states=2, trees=1), bins=2)
    classes = mp.learn(TABLE, terms=mp.Classes(2), bins=2)
    monomials = mp.learn(TABLE, terms=mp.Grown(4), bins=2)
    starts = {"factored": d, "trees": trees, "classes": classes, "monomials": monomials}
    return made | {
        "nested": mp.parse("2*sum(#1: table(#1, x: {{1, 2}, {3, 4}}))") + y,
        "gate": mp.at_least(2, [x, y ^ z, ~z]),
        "parameter": 1 + mp.parameter("t", 0, 1) * x,
        "trees": trees,
        "tree evaluator": trees.compile("numpy"),
        "later settings": [mp.HiddenTrees(hidden_states=2), mp.Classes(2)],
        **{f"refits of {name}": mp.bootstrap(GAPS, s, 2, rng=0) for name, s in starts.items()},
    }


def answers(thing):
    """Return what a user can read from an object, as plain data."""
    if isinstance(thing, mp.Polynomial):
        cells = thing.to_array().ravel().tolist()
        values = cells if isinstance(thing, mp.Distribution) else list(map(str, cells))
        return [type(thing).__name__, thing.form, repr(thing.variables), *values]
    if isinstance(thing, mp.Evaluator):
        return thing.log_prob(GAPS).tolist()
    if isinstance(thing, mp.Encoding):
        return [repr(thing), repr(thing.decode([1, 2]))]
    if isinstance(thing, mp.MLRError):
        return [type(thing).__name__, str(thing), repr(getattr(thing, "witness", None))]
    if hasattr(thing, "transform"):
        return list(map(str, np.ravel(thing.transform(GAPS))))
    if hasattr(thing, "predict_proba"):
        return thing.predict_proba(GAPS[["sky", "mm"]]).ravel().tolist()
    if hasattr(thing, "score_samples"):
        return thing.score_samples(GAPS).tolist()
    if type(thing).__name__ == "Refits":
        return [answer for refit in thing for answer in answers(refit)]
    if isinstance(thing, mp.Report):
        return [thing.learner, thing.n_rows, thing.log_likelihood]
    if isinstance(thing, mp.Optimum | mp.Positivity):
        return [thing.value]
    if isinstance(thing, list):
        return [type(item).__name__ for item in thing]
    return [repr(thing)]


if __name__ == "__main__":
    pairs = {name: (pickle.dumps(thing), answers(thing)) for name, thing in objects().items()}
    with open(sys.argv[1], "wb") as file:
        pickle.dump(pairs, file)
