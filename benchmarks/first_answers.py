"""The first answers from an opened network, beside pyAgrum: python -m benchmarks.first_answers

Each run is a process of its own on one thread, with 8 GB. It opens a bnlearn network, and then
times the posteriors of all variables given ten leaves. The memory is what that adds to the
process's peak. With `uai` as argument it checks the competition's instances, and with `em` it fits
alarm's
tables.
"""

import multiprocessing
import resource
import statistics
import sys
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pyagrum as gum

import mlrpoly as mp
from benchmarks.common import data_file, print_machine, print_table, timed
from mlrpoly.algebra.nested.directed import parents_first

FOLDER = Path(find_spec("pgmpy").origin).parent / "utils" / "example_models"
NETWORKS = "hailfinder hepar2 win95pts pathfinder munin1 andes diabetes pigs link"
NETWORKS += " munin2 munin3 munin4 munin"
SECONDS = 120


def apart(work, *arguments):
    """Return the seconds, the added megabytes and the result of `work(*arguments)()`, or None."""

    def child():
        resource.setrlimit(resource.RLIMIT_AS, (8 * 2**30,) * 2)
        with suppress(Exception):  # pyAgrum reports a lack of memory as a plain Exception
            question = work(*arguments)
            Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
            before = peak()
            seconds, answer = timed(question)
            sender.send((seconds, peak() - before, answer))

    receiver, sender = multiprocessing.Pipe(duplex=False)
    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    sender.close()
    try:
        return receiver.recv() if receiver.poll(SECONDS) else None
    except EOFError:
        return None
    finally:
        process.kill()
        process.join()


def peak():
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) / 1024 for line in lines if line.startswith("VmHWM"))


def leaves_of_a_sample(bn):
    """Return evidence on ten leaves, drawn from the network so that it is possible."""
    rng, terms, codes = np.random.default_rng(0), bn._terms, {}
    for position in parents_first(terms.scope, terms.parents):
        axes, cells = terms.families[position]
        row = cells[tuple(codes[parent] for parent in axes[:-1])]
        codes[position] = rng.choice(len(row), p=row)
    leaves = sorted(codes.keys() - {parent for own in terms.parents for parent in own})
    return terms.scope.labelled({p: codes[p] for p in rng.permutation(leaves)[:10].tolist()})


def as_pyagrum(bn):
    """Build the same network there, since pyAgrum's own reader refuses some of these files."""
    network = gum.BayesNet()
    for variable in bn.variables:
        network.add(gum.LabelizedVariable(variable.name, "", list(map(str, variable.states))))
    for (name, parents), table in zip(bn.parents.items(), bn._terms.families, strict=True):
        for parent in reversed(parents):
            network.addArc(parent, name)
        network.cpt(name).fillWith(table.values.ravel().tolist())
    return network


def ours(bn, evidence):
    def question():
        with mp.budget(max_size=2**28):
            return {name: list(row.values()) for name, row in bn.posteriors(evidence).items()}

    return question


def theirs(bn, evidence):
    network = as_pyagrum(bn)

    def question():
        engine = gum.LazyPropagation(network)
        engine.setNumberOfThreads(1)
        engine.setEvidence(evidence)
        engine.makeInference()
        return {n: engine.posterior(n).tolist() for n in bn.parents if n not in evidence}

    return question


def posteriors():
    ratios = []

    def rows():
        for name in NETWORKS.split():
            bn = mp.BayesNet(FOLDER / f"{name}.bif.gz")
            evidence = leaves_of_a_sample(bn)
            (seconds, megabytes, answer), peer = (apart(f, bn, evidence) for f in (ours, theirs))
            query = {bn.variables[0].name: bn.variables[0].states[0]}
            single = apart(lambda bn=bn, q=query, e=evidence: lambda: bn.prob(q, e))[0]
            if peer is None:
                yield name, seconds, megabytes, "fails", "", "", single
                continue
            assert all(np.allclose(answer[n], peer[2][n], atol=1e-9) for n in answer), name
            ratios.append(peer[0] / seconds)
            yield name, seconds, megabytes, *peer[:2], ratios[-1], single

    header = ["Network", "Seconds", "MB", "pyAgrum", "MB", "Our speed", "Seconds for one prob"]
    print_table("The first posteriors", header, rows())
    print(f"\nGeometric mean of our speed: {statistics.geometric_mean(ratios):.2f}")


def marginals_error(path):
    product = mp.from_uai(path, f"{path}.evid")
    words = iter(Path(f"{path}.MAR").read_text().replace("MAR", "").split())
    counts = range(int(next(words)))
    published = [[float(next(words)) for _ in range(int(next(words)))] for _ in counts]

    def question():
        with mp.budget(max_size=2**29, timeout=SECONDS):
            rows = product.normalize().posteriors().values()
        pairs = zip(rows, published, strict=True)
        return max(np.abs(np.subtract(list(row.values()), known)).max() for row, known in pairs)

    return question


def competition():
    paths = sorted(data_file("uai").glob("*.uai"))
    rows = ((path.stem, *(apart(marginals_error, path) or ["fails", "", ""])) for path in paths)
    print_table("UAI instances", ["Instance", "Seconds", "MB", "Largest error"], rows)


def expectation_maximization():
    bn = mp.BayesNet(FOLDER / "alarm.bif.gz")
    whole = bn.sample(20_000, rng=0).astype(object)
    table = whole.mask(np.random.default_rng(0).random(whole.shape) < 0.25)
    states = {variable.name: variable.states for variable in bn.variables}
    seconds, fit = timed(lambda: mp.learn(table, terms=mp.Graph(bn.parents), states=states))

    def peer():
        network = as_pyagrum(bn)
        learner = gum.BNLearner(table.fillna("?"), network, ["?"])
        learner.setNumberOfThreads(1)
        learner.useSmoothingPrior(1)
        learner.useEM(1e-4)
        return lambda: bn.kl_divergence(mp.BayesNet(learner.learnParameters(network.dag())))

    their_seconds, _, their_gap = apart(peer) or (f"over {SECONDS}", "", "")
    rows = [("mlrpoly", seconds, bn.kl_divergence(fit)), ("pyAgrum", their_seconds, their_gap)]
    print_table("EM on alarm", ["Library", "Seconds", "Nats from the truth"], rows)


if __name__ == "__main__":
    print_machine()
    parts = {"posteriors": posteriors, "uai": competition, "em": expectation_maximization}
    for part in sys.argv[1:] or ["posteriors"]:
        parts[part]()
