"""Opening a saved model, or a network from elsewhere, as an object of the right class."""

from __future__ import annotations

import os
from typing import Any

from mlrpoly.algebra.form import Form
from mlrpoly.algebra.forms import FORMS, as_form
from mlrpoly.algebra.nested.flattening import factored_if_small
from mlrpoly.base import budget, limits
from mlrpoly.base.checks import check_choice, check_count
from mlrpoly.base.files import as_path
from mlrpoly.formats import saved
from mlrpoly.objects.bayes_net import BayesNet
from mlrpoly.objects.distribution import Distribution
from mlrpoly.objects.networks import network_data, network_terms
from mlrpoly.objects.polynomial import FormName, Polynomial
from mlrpoly.positivity import verdicts
from mlrpoly.positivity.expansion import normalized


def load(
    path: str | os.PathLike[str],
    check: bool = True,
    tolerance: float = 0,
    timeout: float | None = 60,
    *,
    max_size: int | None = limits.SIZE,
) -> Any:
    """Read a file that `save` wrote. No code in the file runs.

    A distribution is proven to be one again, with the arguments of `normalize`.

    Args:
        path: the file.
        check: whether to prove that a distribution is nonnegative. Its total is always checked.
        tolerance: how far below 0 a value may be.
        timeout: seconds to check the total and the signs. None lifts the limit.
        max_size: the most cells in the cliques of a nested model. None lifts the limit.

    Returns:
        The `Polynomial` or `Distribution`, bit for bit.

    Raises:
        DataError: the file is missing, damaged, not a model, or from a newer release.
        NotADistributionError: it claims a distribution that is negative, does not sum to 1, or has
            symbols that leave the proof undecided.
        LimitError: the proof did not finish, or the content passes a limit of size.
        ArgumentError: `path` is no path, or an argument of the proof is out of range.

    Cost: linear in the file, and that of `check_positivity` for a distribution with minus signs.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     mp.parse("1 + 2*x").normalize().save(f"{folder}/d.mlr")
    ...     mp.load(f"{folder}/d.mlr").prob({"x": 1})
    Fraction(3, 4)
    """
    check_count("max_size", max_size)
    model = saved.read(as_path(path), budget.size_allowed(max_size))
    if not model.is_distribution:
        return Polynomial._of(model.terms)
    verdicts.confirm_distribution(model.terms, check=check, tolerance=tolerance, timeout=timeout)
    return BayesNet._from_saved(model)


def from_bayes_net(
    network: Any,
    *,
    form: FormName | None = None,
    max_terms: int | None = 100_000,
    max_size: int | None = limits.SIZE,
) -> Distribution:
    """Convert a Bayesian or a Markov network to its joint distribution.

    States keep their labels, and rounded conditional tables are renormalized.

    Args:
        network: the path of a .bif, .xdsl, .net or .uai file, which may be compressed; or a
            discrete Bayesian or Markov network of pyAgrum or pgmpy.
        form: that of the result. By default it is factored if that takes at most `max_terms`
            terms, and otherwise nested.
        max_terms: the most terms in a flat result. None lifts the limit.
        max_size: the most cells in the cliques of a nested result; by default, what `mp.budget`
            allows. None lifts the limit.

    Returns:
        A `Distribution` with float coefficients. A Bayesian network in nested form is a `BayesNet`.

    Raises:
        ArgumentError: `network` is of another kind, there is no such form, or a limit is no count.
        DataError: the file is damaged, a node is not a discrete chance node, or a node has no
            table of the right shape.
        VariableError: two tables give one variable different states.
        NotADistributionError: a table has a negative entry, or a row's sum is over 0.02 from 1.
        LimitError: the result, or a table of the file, would pass its limit.

    Cost: nested, exponential in the treewidth; flat, in a vertex cover of the moral graph.

    >>> import pyagrum
    >>> network = pyagrum.fastBN("rain->wet")
    >>> network.cpt("rain")[:] = [0.8, 0.2]
    >>> round(mp.from_bayes_net(network).prob({"rain": "1"}), 3)
    0.2
    """
    if form is not None:
        check_choice("form", form, *FORMS)
    check_count("max_terms", max_terms)
    check_count("max_size", max_size)
    data = network_data(network)
    nested = network_terms(data)
    terms: Form
    if form is None:
        terms = factored_if_small(nested, max_terms) or nested.within(max_size)
    else:
        terms = as_form(nested.within(max_size), form, max_terms, None)
    if not data.is_bayesian:
        terms = normalized(terms, check=False, tolerance=0, timeout=None)
    return BayesNet._of(terms)
