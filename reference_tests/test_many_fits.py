"""Bootstraps and penalty grids give the same result on any number of workers, and on a Dask cluster."""

import joblib
import pandas as pd
import pytest

import cvxtopo as ct
from cvxtopo import simulate

DIRECTED = simulate.sem_data(simulate.random_dag(5, random_state=0), 5, 150, random_state=0).X
UNDIRECTED = simulate.subgraph_data(simulate.grid(3, 3), 7, random_state=0).X
FITS = {
    "bootstrap": lambda n_jobs: ct.LikelihoodSEM(window=150, n_bootstrap=8, n_jobs=n_jobs).fit(DIRECTED),
    "lam grid": lambda n_jobs: ct.SparseJDSEM(window=150, n_jobs=n_jobs).fit(DIRECTED),
    "cross-validation": lambda n_jobs: ct.GLasso(selection="cv", n_jobs=n_jobs).fit(UNDIRECTED),
    "stability": lambda n_jobs: ct.GLasso(selection="stability", n_jobs=n_jobs).fit(UNDIRECTED),
}


@pytest.fixture(scope="module")
def alone():
    return {name: fit(1) for name, fit in FITS.items()}


def assert_same_on_two_workers(alone):
    for name, fit in FITS.items():
        shared = fit(2)
        assert len(shared.graph_.edges) > 0
        pd.testing.assert_frame_equal(shared.graph_.edges, alone[name].graph_.edges, check_exact=True)
        if hasattr(shared, "path_"):
            pd.testing.assert_frame_equal(shared.path_, alone[name].path_, check_exact=True)


def test_two_processes_give_the_result_of_one(alone):
    assert_same_on_two_workers(alone)


def test_a_dask_cluster_gives_the_same_result(alone):
    from distributed import Client, LocalCluster, get_task_stream

    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster,
        Client(cluster),
        joblib.parallel_config(backend="dask"),
        get_task_stream() as stream,
    ):
        assert_same_on_two_workers(alone)
    assert len(stream.data) >= len(FITS)
