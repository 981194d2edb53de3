import datetime

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from distributed import Client, LocalCluster

import mlrpoly as mp
import mlrpoly.dask
from mlrpoly.base.progress import Progress
from mlrpoly.dask.partitions import Partitions
from mlrpoly.learning.models.whole import InMemory
from mlrpoly.learning.pipeline.stacking import learn_average
from tests.learning.samples import as_sample
from tests.support import known_model, with_gaps

pytestmark = pytest.mark.slow  # they share a cluster of worker processes

QUICK = mp.Factored(size=4, restarts=2, smoothing=1, temperature=1)


@pytest.fixture(scope="module", autouse=True)
def _worker_processes():
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_port": 0}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster):
        yield


@pytest.fixture(scope="module")
def table():
    """Sorted, so that the partitions differ and some lack a state."""
    rows = known_model().sample(3000, rng=0).sort_values(["v0", "v1"], ignore_index=True)
    return with_gaps(rows.assign(v0=rows.v0.map(dict(enumerate("abc")))), 0.2)


@pytest.mark.parametrize("terms", [QUICK, mp.HiddenTrees(hidden_states=3, trees=2)], ids=repr)
def test_from_the_same_start_it_gives_the_model_in_memory(table, terms):
    sample = as_sample(table)
    parts = dd.from_pandas(table, npartitions=11).to_delayed()
    start = sample.at_most(300, np.random.default_rng(0))

    def fit(whole):
        make_terms, report, _ = learn_average(
            start, whole, terms, np.random.default_rng(0), Progress(False)
        )
        return mp.Distribution._of(make_terms()).to_array(), report.log_likelihood

    spread = fit(Partitions(parts, sample.scope, None, sample.total))
    local, alone = fit(InMemory(sample, is_larger=True)), fit(InMemory(sample))
    np.testing.assert_allclose(spread[0], local[0], rtol=1e-4)
    assert spread[1] == pytest.approx(local[1], abs=1e-5)
    assert spread[1] > alone[1] + 0.01


def test_a_table_that_fits_in_the_sample_gives_the_model_of_learn(table):
    found = mlrpoly.dask.learn(dd.from_pandas(table, npartitions=3), terms=QUICK)
    assert found.identical(mp.learn(table, terms=QUICK))


@pytest.mark.parametrize("terms", [None, "auto"])
def test_the_rows_beyond_the_sample_are_used(table, terms):
    d = mlrpoly.dask.learn(dd.from_pandas(table, npartitions=3), terms=terms, sample_rows=300)
    assert d.report.n_rows == 3000
    assert d.report.log_likelihood == pytest.approx(d.compile().log_prob(table).mean(), abs=1e-5)
    assert d.report.log_likelihood > mp.learn(table, terms=QUICK).report.log_likelihood - 0.02


@pytest.mark.parametrize("method", [mp.Approx(), mp.Exact(early_stopping=False, tol=1e-5)], ids=str)
def test_given_terms_with_weights_and_an_empty_partition(table, method):
    terms = mp.learn(table, terms=mp.FixedSize(2, max_terms=8), coefficients=mp.Approx())
    weights = np.arange(3000) % 3 * (table.index >= 1000)
    frame = dd.from_pandas(table.assign(w=weights), npartitions=3)
    options = {"terms": terms, "coefficients": method, "states": {"v0": list("abc")}}
    found = mlrpoly.dask.learn(frame, weights="w", sample_rows=100, **options)
    expected = mp.learn(table, weights=weights, **options)
    assert found.report.log_likelihood == pytest.approx(expected.report.log_likelihood, abs=1e-5)
    assert found.isclose(expected, rtol=1e-9 if method == mp.Approx() else 1e-2)


def test_states_come_from_every_row_and_continuous_columns_from_the_sample():
    rows = pd.DataFrame({"size": np.linspace(0, 1, 30_000), "kind": ["usual"] * 29_999 + ["rare"]})
    frame = dd.from_pandas(rows, npartitions=2).astype({"kind": "category"})
    d = mlrpoly.dask.learn(frame, terms=QUICK, bins={"size": 2}, sample_rows=1000)
    assert d.variables[0].edges[0] == pytest.approx(0.5, abs=0.06)
    assert 0 < d.prob({"kind": "rare"}) < 1e-3
    assert len(mlrpoly.dask.learn(frame, sample_rows=1000).variables[0].edges) == 7
    serial = dd.from_pandas(rows.assign(size=range(30_000)), npartitions=2)
    with pytest.raises(mp.DataError, match="'size' looks like an identifier"):
        mlrpoly.dask.learn(serial, sample_rows=1000)


def test_queries_map_lazily(table):
    d, frame = mp.learn(table, terms=QUICK), dd.from_pandas(table, npartitions=4)
    ev = d.compile("numpy")
    logs, filled = mlrpoly.dask.log_prob(ev, frame), mlrpoly.dask.impute(ev, frame)
    assert (logs.npartitions, filled.npartitions) == (4, 4)
    np.testing.assert_allclose(logs.compute(), ev.log_prob(table))
    assert filled.compute().to_numpy().tolist() == ev.impute(table).to_numpy().tolist()
    found = mlrpoly.dask.predict_proba(ev, frame, "v0").compute()
    np.testing.assert_allclose(found, ev.predict_proba(table, "v0"))
    drawn = mlrpoly.dask.impute(d, frame, "sample")
    assert drawn.compute().equals(drawn.compute())
    assert drawn.compute().notna().all(axis=None)


def test_faults_are_named(table):
    frame = dd.from_pandas(table, npartitions=2)
    with pytest.raises(mp.ArgumentError, match="Dask DataFrame"):
        mlrpoly.dask.learn(table)
    with pytest.raises(mp.ArgumentError, match="give that model as terms"):
        mlrpoly.dask.learn(frame, terms=mp.Grown())
    with pytest.raises(mp.VariableError, match='extra="ignore"'):
        mlrpoly.dask.log_prob(mp.learn(table[["v1"]]), frame)


def test_a_seeded_draw_is_the_same_however_it_is_reached(table):
    d, frame = mp.learn(table, terms=QUICK), dd.from_pandas(table, npartitions=4)
    drawn = mlrpoly.dask.impute(d, frame, "sample", rng=0)
    whole = drawn.compute()
    for part in (drawn.partitions[2].compute(), drawn.tail(50), drawn.loc[1600:1700].compute()):
        pd.testing.assert_frame_equal(part, whole.loc[part.index])


@pytest.mark.parametrize("name", ["v0", "v1"])
@pytest.mark.parametrize("empty", [np.nan, None])
def test_an_empty_column_has_the_type_that_meta_says(table, name, empty):
    frame = dd.from_pandas(table.assign(**{name: empty}), npartitions=2)
    filled = mlrpoly.dask.impute(mp.learn(table, terms=QUICK), frame)
    assert filled.compute().dtypes.equals(filled.dtypes)
    assert set(filled.compute()[name]) <= set(table[name].dropna())


def test_a_parquet_file_with_dates(tmp_path):
    days = [datetime.date(2024, 1, 1), None, datetime.date(2024, 1, 2)] * 9
    pq.write_table(pa.table({"day": days, "n": [1, 1, 2] * 9}), tmp_path / "days.parquet")
    frame = dd.read_parquet(tmp_path / "days.parquet")
    d = mlrpoly.dask.learn(frame, terms=QUICK)
    assert set(d.sample(99, rng=0).day) == {days[0], days[2]}
    assert mlrpoly.dask.impute(d, frame).compute().day.tolist() == [*days[:1] * 2, days[2]] * 9


def test_queries_take_a_nested_model(table):
    d, frame = mp.learn(table, terms=QUICK), dd.from_pandas(table, npartitions=2)
    found = mlrpoly.dask.log_prob(d.as_form("nested"), frame).compute()
    np.testing.assert_allclose(found, d.compile().log_prob(table), atol=1e-12)
    assert (
        mlrpoly.dask.impute(d.as_form("nested"), frame, "sample").compute().notna().all(axis=None)
    )


def test_sampling_weights(table):
    weights = np.random.default_rng(0).uniform(500, 9000, 3000)
    frame = dd.from_pandas(table.assign(w=weights), npartitions=3)
    d = mlrpoly.dask.learn(frame, terms=QUICK, weights="w", weight_kind="sampling", sample_rows=500)
    assert d.report.n_rows == pytest.approx(weights.sum() ** 2 / (weights @ weights))
    with pytest.raises(mp.ArgumentError, match='weight_kind="sampling"'):
        mlrpoly.dask.learn(frame, terms=QUICK, weights="w")
    with pytest.raises(mp.ArgumentError, match="Give weights="):
        mp.bootstrap(table, d, 2)
    shares = dd.from_pandas(table.assign(w=weights / weights.sum()), npartitions=3)
    scaled = mlrpoly.dask.learn(shares, terms=QUICK, weights="w", sample_rows=500)
    assert scaled.report.n_rows == pytest.approx(d.report.n_rows)


def test_bins_count_the_rows_of_all_partitions_and_not_their_weights():
    rng = np.random.default_rng(0)
    cells = [*rng.normal(50_000, 5000, 93).round(2), 987654.32, *[41234.56] * 6]
    rows = pd.DataFrame({"pay": cells, "w": [1] * 93 + [1000] + [1] * 6}).sample(
        frac=1, random_state=0
    )
    options = {"terms": QUICK, "bins": 4, "weight_kind": "counts"}
    [pay] = mlrpoly.dask.learn(
        dd.from_pandas(rows, npartitions=4), weights="w", **options
    ).variables
    [local] = mp.learn(rows[["pay"]], weights=rows.w, **options).variables
    assert (pay.edges, pay.quantiles) == (local.edges, local.quantiles)
    assert pay.means == pytest.approx(local.means)
    kept = {*pay.edges, *pay.means, *(value for pairs in pay.quantiles for _, value in pairs)}
    assert kept & set(cells) == {41234.56}


def test_an_infinite_cell_outside_the_sample_is_not_missed():
    rows = dd.from_dict({"y": [*np.linspace(0, 1, 12_000), np.inf]}, npartitions=2)
    d = mlrpoly.dask.learn(rows, terms=QUICK, bins=2, sample_rows=100)
    with pytest.raises(mp.VariableError, match="'y' held the cell inf"):
        d.expectation("y")
