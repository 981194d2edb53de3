"""Every public verb, through each kind of input: python -m benchmarks.interface [PATH]

Each call is set beside a peer or a bound, and the table is sorted by the gap between them.

- An estimator's peer is scikit-learn's own for the same job.
- The evaluator's bound is the kernel's forward passes, plus a copy of the input and of the result.
  For a frame of text, `factorize` of each column stands for that copy.
- Any other verb's bound is one `total` of the terms, plus a copy of the result.

A second table has the commonest requests on more models. PATH names another checkout, which is
then timed too. `benchmarks.verbs` and `benchmarks.optima` have the searches.
"""

import copy
import inspect
import statistics
import sys
import tempfile
import timeit
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import KNNImputer
from sklearn.mixture import GaussianMixture

import mlrpoly as mp
from benchmarks import common
from mlrpoly.sklearn import MLRClassifier, MLRDensity, MLRImputer

Work = Callable[[], Any]
CLASSES = (mp.Polynomial, mp.Distribution, mp.Evaluator)
BACKENDS = ("numba", "numpy")
# The passes that each query needs. Fewer than three cannot give every posterior.
PASSES = {"encode": 0, "log_prob": 1, "predict_proba": 1, "posteriors": 3, "cell_log_prob": 3}
PASSES |= {"impute": 3}


def seconds(work: Work) -> float:
    """The best time of a call after the first, or of a few together if it is quick."""
    work()
    once = timeit.timeit(work, number=1)
    count = min(200, int(0.005 / once) + 1)
    return once if once > 0.2 else min(timeit.repeat(work, number=count, repeat=5)) / count


def copying(value: Any) -> float:
    """The time to copy a table or an array. Other values count as free."""
    if isinstance(value, dict) and isinstance(next(iter(value.values()), None), pd.DataFrame):
        return sum(map(copying, value.values()))
    is_table = isinstance(value, pd.DataFrame | np.ndarray | list | dict)
    return seconds(partial(copy.copy, value)) if is_table else 0.0


def save_models(folder: str) -> None:
    letter = next(common.splits("letter"))[0]
    models = {
        name: mp.BayesNet(common.data_file(f"networks/{name}.bif")) for name in common.NETWORKS
    }
    models |= {
        "child": mp.BayesNet(common.data_file("networks/child.bif")),
        "yrbss": mp.learn(common.r_table("openintro", "yrbss")),
        "bfi": mp.learn(common.r_table("psych", "bfi").iloc[:, :25].astype("category")),
        "letter, Factored()": mp.learn(letter, terms=mp.Factored()),
        "letter, F-1": mp.learn(letter, terms=common.paper_terms("letter")),
    }
    for name, d in models.items():
        d.save(f"{folder}/{name}.mlr")


def as_dicts(rows: pd.DataFrame) -> list[dict]:
    return [{k: v for k, v in row.items() if pd.notna(v)} for row in rows.to_dict("records")]


def evaluator_calls(d: mp.Distribution) -> Iterator[tuple[str, float, float]]:
    rows = d.sample(20_000, rng=0)
    rows = rows.where(np.random.default_rng(0).random(rows.shape) < 0.5)
    dicts, target = as_dicts(rows[:100]), d.variables[1]
    for ev in (d.compile(backend, threads=1) for backend in BACKENDS):
        inputs = {
            "a dict": dicts[0],
            "100 dicts": dicts,
            "a frame of one row": rows[:1],
            "an array of one row": rows[:1].to_numpy(object),
            "a frame of text": rows,
            "a categorical frame": rows.astype("category"),
            "encoded rows": ev.encode(rows),
        }
        reading = {kind: copying(given) for kind, given in inputs.items()}
        reading["100 dicts"] = seconds(lambda: [list(row.items()) for row in dicts])
        reading["a frame of text"] = seconds(lambda: [c.factorize() for _, c in rows.items()])
        one_pass = seconds(partial(ev.log_prob, inputs["encoded rows"])) / len(rows)
        least = seconds(partial(ev.log_prob, {}))
        for verb, passes in PASSES.items():
            for kind, given in inputs.items():
                work = partial(getattr(ev, verb), given, *[target] * (verb == "predict_proba"))
                kernel = max(least, one_pass * (1 if kind == "a dict" else len(given)))
                bound = max(least, passes * kernel) + reading[kind] + copying(work())
                yield f"Evaluator.{verb}, {kind}, {ev.backend}", seconds(work), bound


def model_calls(d: mp.Distribution, folder: str) -> Iterator[tuple[str, float, float]]:
    first, second, *_, last = d.variables
    x, row = mp.indicator(first, first.states[0]), d.sample(1, rng=0).iloc[0].to_dict()
    query, known = {first.name: first.states[0]}, {last.name: last.states[0]}
    few, other, p = d.marginal(first, second, last), d.condition(known), 2 * d
    chances = {v.name: dict.fromkeys(v.states, 1 / len(v.states)) for v in d.variables}
    arguments = {
        "__add__": [p],
        "__mul__": [x],
        "multiply": [x],
        "__eq__": [p],
        "identical": [p],
        "isclose": [p],
        "variable": [first.name],
        "save": [f"{folder}/copy.mlr"],
        "evaluate": [row],
        "marginalize": [first],
        "substitute": [known],
        "rename": [{first.name: "other"}],
        "over": [mp.Variable("other")],
        "as_form": ["nested"],
        "map_coefficients": [abs],
        "extension": [chances],
        "gradient": [chances],
        "marginal": [first, second],
        "condition": [known],
        "calibrate": [{first.name: chances[first.name]}],
        "residuals": [d.sample(1000, rng=0)],
        "kl_divergence": [other, first],
        "total_variation": [other, first],
        "prob": [query, known],
        "log_prob": [query, known],
        "posteriors": [known],
        "expectation": [x, known],
        "variance": [x, known],
        "distribution_of": [x],
        "crosstab": [first, second],
        "entropy": [first, second],
        "mutual_information": [first, second],
        "independent": [first, second],
        "to_frame": [first, second],
    }
    arguments |= {verb: [] for verb in ("total", "normalize", "simplify", "compile", "sample")}
    works = {
        verb: partial(getattr(d, verb), *given)
        for verb, given in arguments.items()
        if hasattr(d, verb)
    }
    works["sample, 10,000 rows"] = partial(d.sample, 10_000)
    # These list every case or term, and so get a marginal of three variables.
    flat = few.expand()
    for verb in ("terms", "to_sympy", "to_array", "expand", "canonical", "mode", "profiles"):
        works[f"{verb}, three variables"] = getattr(flat, verb)
    works["explain, three variables"] = partial(flat.compile().explain, known)
    works["memberships, three variables"] = partial(flat.compile().memberships, known)
    one_pass = {model: seconds(lambda model=model: (2 * model).total()) for model in (d, flat)}
    for verb, work in works.items():
        bound = one_pass[flat if "three" in verb else d] + copying(work())
        owner = next(c for c in CLASSES if hasattr(c, verb.split(",")[0]))
        yield f"{owner.__name__}.{verb}", seconds(work), bound


def formula_calls(count: int) -> Iterator[tuple[str, float, float]]:
    """The verbs that need Booleans and exact numbers."""
    xs = mp.booleans([f"x{number}" for number in range(count)])
    p = sum(a * b * c for a, b, c in zip(xs, xs[1:], xs[2:], strict=False))
    works = {verb: getattr(p, verb) for verb in ("fourier", "influences", "shapley", "to_cnf")}
    works |= {verb: partial(getattr(p, verb), 2) for verb in ("eq", "ne", "lt", "le", "gt", "ge")}
    works |= {"diff": partial(p.diff, "x1"), "minimal_sets": p.ge(1).minimal_sets}
    works |= {"from_terms": partial(p.from_terms, p.terms()), "tables": p.as_form("nested").tables}
    one_pass = seconds(lambda: (2 * p).total())
    for verb, work in works.items():
        yield f"Polynomial.{verb}", seconds(work), one_pass + copying(work())


def estimator_calls(table: pd.DataFrame) -> Iterator[tuple[str, float, float]]:
    codes = table.apply(lambda column: column.cat.codes).to_numpy(float)
    features, labels = codes[:, :-1], codes[:, -1]
    many = features[np.random.default_rng(0).integers(len(features), size=100_000)]
    gaps = np.where(np.random.default_rng(0).random(many.shape) < 0.2, np.nan, many)[:200]
    jobs = {
        "predict_proba": (MLRClassifier(), HistGradientBoostingClassifier(random_state=0), many),
        "score_samples": (MLRDensity(), GaussianMixture(32, covariance_type="diag"), many),
        "transform": (MLRImputer(), KNNImputer(), gaps),
    }
    for verb, (ours, peer, rows) in jobs.items():
        methods = [getattr(model.fit(features, labels), verb) for model in (ours, peer)]
        for part in (rows[:1], rows):
            times = (seconds(partial(method, part)) for method in methods)
            yield f"{type(ours).__name__}.{verb}, {len(part):,} rows", *times


def verbs(folder: str) -> dict[str, tuple[float, float]]:
    """The seconds of each call, and those of its peer or bound."""
    warnings.simplefilter("ignore")
    groups = {f"{count} Booleans": formula_calls(count) for count in (10, 200)}
    for name in ("child", "yrbss"):
        d = mp.load(f"{folder}/{name}.mlr")
        groups[name] = (*evaluator_calls(d), *model_calls(d, folder))
    groups |= {name: estimator_calls(common.read_table(name)) for name in ("mushroom", "letter")}
    return {f"{call}; {name}": times for name, own in groups.items() for call, *times in own}


def request_times(d: mp.Distribution, backend: str) -> dict[str, float]:
    """The seconds of each request, for one row."""
    ev, rows = d.compile(backend, threads=1), common.evidence(d, 16_384)
    coded, dicts = ev.encode(rows)[: 2048 if d.size > 100_000 else None], as_dicts(rows[:100])
    targets, first = d.variables[:: len(d.variables) // 3][:3], d.variables[0]
    few = ev.encode(rows[: 256 if d.size > 100_000 else 2000])
    answer = np.ones((1, len(first.states))), None, pd.Index(first.states)
    works = {
        "batch": (partial(ev.log_prob, coded), len(coded)),
        "its posterior": (lambda: [ev.predict_proba(coded, v) for v in targets], 3 * len(coded)),
        "all posteriors": (partial(ev.posteriors, few), len(few)),
        "gaps drawn": (partial(ev.impute, few, "sample", rng=0), len(few)),
        "frame": (partial(ev.log_prob, rows[:2000]), 2000),
        "100 dicts": (partial(ev.log_prob, dicts), 100),
        "dict": (lambda: list(map(ev.log_prob, dicts)), 100),
        "one-row frame": (partial(ev.log_prob, rows[:1]), 1),
        "dict's posterior": (partial(ev.predict_proba, dicts[0], first.name), 1),
        "its frame": (partial(pd.DataFrame, *answer), 1),
        "impute dict": (partial(ev.impute, dicts[0]), 1),
    }
    return {key: seconds(work) / count for key, (work, count) in works.items()}


def requests(folder: str, backend: str) -> dict[str, dict[str, float]]:
    names = *common.NETWORKS, "bfi", "letter, Factored()", "letter, F-1"
    return {name: request_times(mp.load(f"{folder}/{name}.mlr"), backend) for name in names}


def untimed(calls: list[str]) -> list[str]:
    timed = {call.replace(";", ",").split(",")[0].split(".")[1] for call in calls}
    names = {name for c in CLASSES for name, _ in inspect.getmembers(c, inspect.isroutine)}
    return sorted(name for name in names - timed if not name.startswith("_"))


def print_requests(title: str, table: dict[str, dict[str, float]]) -> None:
    rows = {name: list(row.values()) for name, row in table.items()}
    means = [statistics.geometric_mean(column) for column in zip(*rows.values(), strict=True)]
    named = ([name, *row] for name, row in (rows | {"Geometric mean": means}).items())
    common.print_table(title, ["Model", *next(iter(table.values()))], named)


def main() -> None:
    common.print_machine()
    roots = [Path(__file__).parents[1], *map(Path, sys.argv[1:])]
    with tempfile.TemporaryDirectory() as folder:
        save_models(folder)
        ours, *others = (common.call_in(root, verbs, folder) for root in roots)
        rows = [
            [
                call,
                1e6 * time,
                1e6 * bound,
                time / bound,
                *(o[call][0] / time for o in others if call in o),
            ]
            for call, (time, bound) in ours.items()
        ]
        header = [
            "Call",
            "µs",
            "Peer or bound, µs",
            "Gap",
            *["Times as fast as PATH"] * len(others),
        ]
        common.print_table("By gap", header, sorted(rows, key=lambda row: -row[3]))
        print("\nNot timed here:", ", ".join(untimed(list(ours))))
        for backend in BACKENDS:
            ours, *others = (common.call_in(root, requests, folder, backend) for root in roots)
            micros = {name: {k: 1e6 * t for k, t in row.items()} for name, row in ours.items()}
            print_requests(f"Microseconds for each row, with {backend}", micros)
            for other in others:
                gains = {n: {k: other[n][k] / t for k, t in row.items()} for n, row in ours.items()}
                print_requests(f"Times as fast as PATH, with {backend}", gains)


if __name__ == "__main__":
    from benchmarks import interface  # so that another process can find these functions

    interface.main()
