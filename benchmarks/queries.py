"""Query time on learned flat models, and complete rows beside StepMix."""

from functools import partial

import numpy as np
import pandas as pd

import mlrpoly as mp
from benchmarks import common, networks
from benchmarks.latent_classes import fit_stepmix

BATCH, SINGLES = 4096, 500
BACKENDS = ("numba", "numpy")


def micros(work, count: int, repeats: int = 5) -> float:
    return common.seconds(work, repeats) / count * 1e6


def distinct_queries(test: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    rng = np.random.default_rng(0)
    rows = test.sample(2 * BATCH, replace=True, random_state=rng, ignore_index=True)
    asked, known = common.queries(rows, 0.3, 0.3, rng)
    fresh = ~pd.concat([asked, known], axis=1, ignore_index=True).duplicated()
    fresh &= asked.notna().any(axis=1) & known.notna().any(axis=1)
    return asked[fresh][:BATCH], known[fresh][:BATCH]


def as_dicts(*sides: pd.DataFrame) -> list[list[dict]]:
    """The first queries, each as a dict for each side."""
    records = zip(*(side[:SINGLES].to_dict("records") for side in sides), strict=True)
    return [[{k: v for k, v in row.items() if v == v} for row in pair] for pair in records]


def times(d: mp.Distribution, backend: str, asked, known) -> list[float]:
    ev, pairs = d.compile(backend, threads=1), as_dicts(asked, known)
    coded = ev.encode(asked), ev.encode(known)
    return [
        micros(partial(ev.log_prob, *coded), BATCH),
        micros(partial(ev.log_prob, asked, known), BATCH),
        micros(partial(ev.posteriors, coded[1]), BATCH, 3),
        micros(lambda: [ev.log_prob(*pair) for pair in pairs], SINGLES, 3),
    ]


def learned_models():
    for name in common.SUPPORTS:
        train, test = next(common.splits(name))
        for kind, terms in (("F-1", common.paper_terms(name)), ("Factored()", mp.Factored())):
            d = mp.learn(train, terms=terms)
            found = [times(d, backend, *distinct_queries(test)) for backend in BACKENDS]
            pairs = (" / ".join(map(common.figure, pair)) for pair in zip(*found, strict=True))
            yield [f"{name}, {kind}", d.n_terms, *pairs]


def complete_rows() -> list[list]:
    train, _ = next(common.splits("letter"))
    d = mp.learn(train, terms=mp.Factored(size=64, restarts=1))
    peer = partial(fit_stepmix(train, 64, 5).score, networks.as_codes(train).to_numpy())
    rows, theirs = [], micros(peer, len(train))
    for ev in (d.compile(backend, threads=1) for backend in BACKENDS):
        ours = micros(partial(ev.log_prob, ev.encode(train)), len(train))
        rows.append([ev.backend, d.n_terms, ours, theirs, theirs / ours])
    return rows


def main() -> None:
    common.print_machine()
    header = ["Model", "Terms", "Encoded batch", "From frames", "All posteriors", "Two dicts"]
    common.print_table("Microseconds for each query, Numba / NumPy", header, learned_models())
    header = ["Back end", "Terms", "Ours, µs", "StepMix, µs", "Ratio"]
    common.print_table("Complete rows of letter", header, complete_rows())


if __name__ == "__main__":
    main()
