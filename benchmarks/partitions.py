"""The client's memory while two worker processes learn from a Dask table of 30 columns."""

from functools import partial

import dask.dataframe as dd
import pandas as pd
from distributed import Client, LocalCluster

import mlrpoly as mp
import mlrpoly.dask
from benchmarks import common

PARTITION = 100_000


def partition(number: int) -> pd.DataFrame:
    return pd.DataFrame(common.synthetic(PARTITION, seed=1 + number)).add_prefix("x")


def measure(n_partitions: int) -> list:
    table, times = dd.from_map(partition, range(n_partitions)), []
    work = partial(mlrpoly.dask.learn, table, terms=mp.Factored(max_terms=256))
    _, peak = common.extra_megabytes(lambda: times.append(common.timed(work)[0]))
    return [n_partitions * PARTITION, times[0], peak]


def main() -> None:
    common.print_machine()
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster):
        measure(1)  # loads the code
        header = ["Rows", "Seconds", "Peak of the client, MB"]
        common.print_table("Dask, at most 256 terms", header, map(measure, (5, 50)))


if __name__ == "__main__":
    main()
