"""Single requests and short tables take quick ways, which must agree with the general ones."""

import warnings

import numpy as np
import pandas as pd
import pytest

import mlrpoly as mp
from mlrpoly.circuits import layered


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    size = rng.normal(50, 10, 400).round(1)
    return pd.DataFrame(
        {
            "size": size,
            "kind": np.where(size + rng.normal(0, 5, 400) > 50, "big", "small"),
            "legs": rng.choice([8, 2, 4], 400),
            "grade": pd.Categorical(rng.choice(["b", "a"], 400), ["b", "a"], ordered=True),
            "share": rng.choice([0.1, 0.7], 400).astype(np.float32),
            "is_old": size > 60,
        }
    )


@pytest.fixture(scope="module")
def model(table):
    return mp.learn(table, terms=mp.Factored(size=3, restarts=1), states={"legs": [8, 2, 4]})


def test_every_kind_and_length_of_table_gives_the_answers_of_single_queries(table, model):
    ev = model.compile("numpy")
    rows = table.where(np.random.default_rng(1).random(table.shape) < 0.7)[:150]
    edges = model.variable("size").edges
    rows.loc[: len(edges) - 1, "size"] = edges
    dicts = rows.to_dict("records")
    expected = [model.log_prob({k: v for k, v in row.items() if pd.notna(v)}) for row in dicts]
    for given in (dicts, rows, rows.astype("category"), rows.convert_dtypes(), rows.astype(object)):
        for count in (1, 20, 150):
            assert ev.log_prob(given[:count]) == pytest.approx(expected[:count])
    assert [ev.log_prob(row) for row in dicts] == pytest.approx(expected)


def test_a_column_with_other_categories_is_not_read_by_the_last_ones(model):
    ev = model.compile("numpy")
    for order in (["big", "small"], ["small", "big"], ["small", "unused", "big"]):
        frame = pd.DataFrame({"kind": pd.Categorical(["big"], order)})
        assert ev.log_prob(frame)[0] == pytest.approx(model.log_prob({"kind": "big"}))


@pytest.mark.parametrize("count", [1, 300])
@pytest.mark.parametrize("as_table", [list, pd.DataFrame])
def test_unusual_cells_get_their_messages_on_every_way(model, as_table, count):
    def rows(**cells):
        return as_table([{"legs": 2, "size": 50.0}] * count + [{"legs": 2, "size": 50.0} | cells])

    ev = model.compile("numpy")
    with pytest.raises(mp.VariableError, match=f"no state 5.*index {count}"):
        ev.log_prob(rows(legs=5))
    with pytest.raises(mp.DataError, match="not labels"):
        ev.log_prob(rows(legs=[2]))
    with pytest.warns(UserWarning, match="far outside") as caught:
        far = ev.log_prob(rows(size=1e6))
    assert len(caught) == 1
    assert far[-1] == ev.log_prob(rows(size=90.0))[-1]
    lenient = model.compile("numpy", unknown="sum-out", extra="ignore")
    assert lenient.log_prob(rows(legs=5, other=1))[-1] == pytest.approx(
        ev.log_prob(rows(legs=4))[-1]
    )


def test_a_result_can_be_changed_without_changing_the_next(model):
    ev, row = model.compile("numpy"), {"legs": 2}
    for ask in (lambda: ev.impute(row), lambda: ev.predict_proba(row, "grade")):
        result = ask()
        before = result.copy()
        before.columns, before.index = before.columns.copy(), before.index.copy()
        result.columns.name = result.index.name = "changed"
        for number in range(result.shape[1]):
            with warnings.catch_warnings(action="ignore"):
                result.iloc[0, number] = False if result.dtypes.iloc[number] == "bool" else None
        pd.testing.assert_frame_equal(ask(), before)


def test_encoded_dicts_do_not_follow_later_changes(model):
    ev, rows = model.compile("numpy"), [{"legs": 2}]
    encoded = ev.encode(rows)
    rows[0]["legs"] = 4
    assert ev.impute(encoded).legs.tolist() == [2]


def test_frames_are_read_and_made_without_the_private_methods_of_pandas(table, model, monkeypatch):
    ev, rows = model.compile("numpy"), table[:5].drop(columns="kind")
    expected = ev.impute(rows)
    monkeypatch.setattr("mlrpoly.tables.frames.hasattr", lambda *_: False, raising=False)
    pd.testing.assert_frame_equal(ev.impute(rows), expected)


@pytest.mark.parametrize("backend", ["numpy", pytest.param("numba", marks=pytest.mark.slow)])
@pytest.mark.parametrize("form", ["factored", "nested"])
@pytest.mark.parametrize("scale", [1, 150])
def test_one_posterior_equals_its_part_of_all(backend, form, scale, monkeypatch):
    """It crosses the kernels' blocks of rows and terms, with zeros and with underflow."""
    monkeypatch.setattr(layered, "_KEPT_VARIABLES", 3)
    rng = np.random.default_rng(0)
    variables = [mp.Variable(f"v{n}", range(2 + n)) for n in range(5)]

    def weights(variable):
        sizes = 10.0 ** (-scale * rng.random(len(variable.states)))
        return dict(enumerate((sizes * (rng.permutation(len(sizes)) != 2)).tolist()))

    terms = [(1.0, {v: weights(v) for v in variables}) for _ in range(130 if scale == 1 else 2)]
    ev = mp.Polynomial.from_terms(terms, variables).normalize().as_form(form).compile(backend)
    rows = pd.DataFrame({v.name: rng.choice([*v.states, np.nan], 270) for v in variables})
    with warnings.catch_warnings(action="ignore"):
        for name, expected in ev.posteriors(rows).items():
            for count in (0, 1, 270):
                found = ev.predict_proba(rows[:count], name)
                np.testing.assert_allclose(found, expected[:count], rtol=1e-9, atol=1e-300)
