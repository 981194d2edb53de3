"""The default solver of Exact-MLR beside cvxopt, on house-votes' fold 0 at support 110."""

import cvxopt
import numpy as np

import mlrpoly as mp
from benchmarks import common

TERMS = mp.ClosedPatterns(min_support=110)


def as_in_the_paper(train, start: mp.Distribution):
    """Section 5.2 to the letter: the coefficients as unknowns, one equality, exact derivatives."""
    terms = start.terms()
    sizes = {variable.name: len(variable.states) for variable in start.variables}
    volumes = np.array(
        [np.prod([k for n, k in sizes.items() if n not in t]) for _, t in terms], float
    )
    cells = {name: train[name].to_numpy() for name in train}
    every = np.ones(len(train), bool)
    satisfied = np.column_stack(
        [np.all([every, *(cells[n] == s for n, s in t.items())], axis=0) for _, t in terms]
    ).astype(float)

    def objective(point=None, scale=None):
        if point is None:
            return 0, cvxopt.matrix([coefficient for coefficient, _ in terms])
        likelihoods = satisfied @ np.array(point).ravel()
        if likelihoods.min() <= 0:
            return None
        ratios = satisfied / likelihoods[:, None]
        parts = -np.log(likelihoods).sum(), cvxopt.matrix(-ratios.sum(axis=0)).T
        return parts if scale is None else (*parts, cvxopt.matrix(scale[0] * (ratios.T @ ratios)))

    count = len(terms)
    time, solution = common.timed(
        lambda: cvxopt.solvers.cp(
            objective,
            G=cvxopt.spmatrix(-1.0, range(count), range(count)),
            h=cvxopt.matrix(0.0, (count, 1)),
            A=cvxopt.matrix(volumes).T,
            b=cvxopt.matrix(1.0),
            kktsolver="ldl",  # the default, Cholesky, stops at once with a rank error
            options={"show_progress": False},
        )
    )
    coefficients = np.maximum(np.array(solution["x"]).ravel(), 0)
    likelihoods = satisfied @ (coefficients / (volumes @ coefficients))
    gap = np.log(((satisfied / likelihoods[:, None]).mean(axis=0) / volumes).max())
    return time, np.log(likelihoods).mean(), gap


def main() -> None:
    from mlrpoly.learning.monomials.closed import closed_patterns
    from mlrpoly.learning.monomials.design import Design
    from mlrpoly.learning.monomials.masses import fit_masses
    from mlrpoly.learning.shared.training import Training
    from mlrpoly.tables.weights import Rows

    common.print_machine()
    train, _ = next(common.splits("house-votes"))
    start = mp.learn(train, terms=TERMS, coefficients=mp.Approx())
    # Each solver is timed from the same matrix and the same Approx start.
    sample = Training.of(Rows.read(train, None), "counts").sample()
    design = Design(sample, closed_patterns(sample, 110, None).monomials)
    masses = design.approximate()

    def ours(solver: str, repeats: int):
        def solve():
            return fit_masses(design, mp.Exact(early_stopping=False, solver=solver), 0, masses)

        fit = solve()
        return common.seconds(solve, repeats), fit.log_likelihood, fit.gap

    results = {
        "the default": ours("auto", 21),
        'cvxopt on masses (`solver="cvxopt"`)': ours("cvxopt", 3),
        "cvxopt on coefficients, as section 5.2 states it": as_in_the_paper(train, start),
    }
    fastest = results["the default"][0]
    common.print_table(
        f"Exact-MLR to the optimum: {len(train)} rows, {start.n_terms:,} terms",
        ["Solver", "Seconds", "Times the default", "Log-likelihood", "Gap"],
        [
            [name, time, time / fastest, f"{score:.7f}", f"{gap:.1e}"]
            for name, (time, score, gap) in results.items()
        ],
    )


if __name__ == "__main__":
    main()
