"""The nested form: how chains scale, how networks convert, and rules on a learned model."""

import tempfile
import tracemalloc
from functools import partial
from itertools import combinations, pairwise

import numpy as np
import pgmpy.readwrite  # noqa: F401 (so that loading it does not count as converting child)
import pyagrum as gum

import mlrpoly as mp
from benchmarks import common

NETWORKS = "asia survey sachs child alarm hepar2 win95pts hailfinder insurance pathfinder andes"


def chain(count: int) -> list:
    xs = mp.booleans([f"x{number}" for number in range(count)])
    weights = np.random.default_rng(0).uniform(0.5, 2, count - 1).tolist()
    factors = [1 + w * a * b for w, (a, b) in zip(weights, pairwise(xs), strict=True)]

    def build() -> mp.Distribution:
        return mp.product(factors, form="nested").normalize()

    def first_answer() -> dict:
        return build().posteriors({"x0": 1})

    times = common.in_turns([build, first_answer], 3)
    tracemalloc.start()
    first_answer()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return [count, *(time / count * 1e6 for time in times), peak / count / 1000]


def compared(name: str, source, peer: gum.BayesNet | None) -> list:
    time, d = common.timed(partial(mp.from_bayes_net, source, form="nested"))
    known = d.sample(rng=0).iloc[0, ::3].to_dict()
    ours = common.seconds(partial(d.posteriors, known), 3)
    if peer is None:
        return [name, len(d.variables), d.size, time, ours * 1e3, "", "", ""]
    engine = gum.LazyPropagation(peer)
    engine.setNumberOfThreads(1)

    def theirs() -> dict:
        engine.setEvidence(known)
        return {v.name: engine.posterior(v.name).tolist() for v in d.variables}

    found, expected = d.posteriors(known), theirs()
    gap = max(
        np.abs(np.subtract(list(row.values()), expected[v])).max() for v, row in found.items()
    )
    peer_time = common.seconds(theirs, 3)
    return [
        name,
        len(d.variables),
        d.size,
        time,
        ours * 1e3,
        peer_time * 1e3,
        peer_time / ours,
        gap,
    ]


def network(name: str) -> list:
    path = common.data_file(f"networks/{name}.bif")
    return compared(name, path, None if name == "child" else gum.loadBN(str(path)))


def large_network() -> list:
    """1,000 variables of three states, each with three parents among the seven before it."""
    rng = np.random.default_rng(0)
    gum.initRandom(1)
    arcs = (
        f"v{n - back}[3]->v{n}[3]" for n in range(7, 1000) for back in 1 + rng.permutation(7)[:3]
    )
    made = gum.fastBN(";".join(arcs))
    return compared("random", made, made)


def rules() -> list[list]:
    train, _ = next(common.splits("letter"))
    d = mp.learn(train, terms=mp.Factored(size=1024, restarts=1, smoothing=1, temperature=1))
    commonest = [mp.indicator(v, train[v.name].mode()[0]) for v in d.variables]
    forbidden = [~(commonest[n] & commonest[(n + 7) % 16]) for n in range(10)]
    lifting, ruled = common.timed(partial(d.as_form, "nested"))
    rows = [[f"`as_form` of {d.n_terms:,} terms", lifting, ruled.size]]

    def conditioned(model: mp.Distribution) -> mp.Distribution:
        for rule in forbidden:
            model = model.condition(rule)
        return model

    time, ruled = common.timed(partial(conditioned, ruled))
    rows.append(["ten calls of `condition`", time, ruled.size])
    with tempfile.TemporaryDirectory() as folder:
        ruled.save(f"{folder}/ruled.mlr")
        time, loaded = common.timed(partial(mp.load, f"{folder}/ruled.mlr"))
    assert all(loaded.prob(~rule) == 0 for rule in forbidden)
    return [*rows, ["`load`", time, loaded.size]]


def refusal() -> list:
    factors = [1 + a * b for a, b in combinations(mp.booleans([f"x{n}" for n in range(60)]), 2)]

    def refused() -> None:
        try:
            mp.product(factors, form="nested")
        except mp.LimitError:
            return
        raise AssertionError

    return ["refusing a complete graph on 60 variables", common.seconds(refused, 1), ""]


def main() -> None:
    common.print_machine()
    chain(200)  # loads the kernels
    header = ["Spins", "Build, µs per spin", "With all posteriors", "Peak, kB per spin"]
    common.print_table("A chain with float weights", header, map(chain, (1000, 3000, 10_000)))
    header = ["Network", "Variables", "Size", "Convert, s", "Posteriors, ms", "pyAgrum, ms"]
    rows = [*map(network, NETWORKS.split()), large_network()]
    common.print_table("Networks", [*header, "Ratio", "Largest gap"], rows)
    common.print_table("Rules on letter", ["Work", "Seconds", "Size"], [*rules(), refusal()])


if __name__ == "__main__":
    main()
