"""Draws and partitions on a cluster of two workers that talk over loopback."""

import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, get_task_stream

import semkit

HS = semkit.datasets.load("holzinger1939")
MODEL = "visual =~ x1 + x2 + x3; textual =~ x4 + x5 + x6; textual ~ visual + ageyr"


@pytest.fixture(scope="module")
def client():
    settings = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_port": 0, "protocol": "tcp"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, processes=False, **settings) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def assert_same(first, second):
    pd.testing.assert_frame_equal(first.estimates(), second.estimates(), rtol=1e-6, atol=1e-8)
    pd.testing.assert_series_equal(first.fit_measures(), second.fit_measures(), rtol=1e-6, atol=1e-8)


def test_the_methods_paragraph_tells_of_dropped_rows():
    model = MODEL + "; visual ~ grade"
    paragraph = semkit.sem(model, dd.from_pandas(HS, npartitions=2), missing="listwise").methods()

    assert "listwise deletion. The analysis left out 1 case (incomplete)." in paragraph


def test_draws_and_replications_do_not_depend_on_the_workers(client):
    def work():
        boot = semkit.sem(MODEL, HS).bootstrap(600, seed=1)
        return boot.estimates("bca"), semkit.power("y ~ 0.3*x", 50, "y ~ x", replications=41, seed=1)

    with joblib.parallel_config(backend="dask", client=client), get_task_stream(client) as stream:
        spread = work()

    assert stream.data
    for there, here in zip(spread, work(), strict=True):
        pd.testing.assert_frame_equal(there, here, rtol=1e-12, atol=0)


@pytest.mark.parametrize("estimator", ["ML", "MLR"])
def test_parquet_files_are_summed_up_on_the_workers(client, tmp_path, estimator):
    dd.from_pandas(HS, npartitions=5).to_parquet(tmp_path, compute_kwargs={"scheduler": "sync"})

    with client.as_current(), get_task_stream(client) as stream:
        fit = semkit.sem(MODEL, dd.read_parquet(tmp_path), estimator=estimator)

    assert any("first_pass" in str(task["key"]) for task in stream.data)
    assert fit._analysis.sample.cases == ()
    assert_same(fit, semkit.sem(MODEL, HS, estimator=estimator))


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (MODEL, {"estimator": "MLR", "group": "school", "group_equal": "loadings"}),
        (MODEL, {"estimator": "MLMV"}),
        (MODEL, {"estimator": "WLSMV", "ordered": False}),
        (MODEL + "; visual ~ grade", {"estimator": "MLR", "missing": "listwise"}),
        ("x1 ~ x4 + x7 + x4:x7", {"estimator": "MLR"}),
    ],
)
def test_partitions_give_the_fit_of_their_rows(model, options):
    data = HS.assign(x2=HS["x2"] + 1e6, x3=HS["x3"] * 1e-4)
    parts = dd.from_pandas(data, npartitions=7)
    parts = parts[parts["id"] > 60]  # The first partition is empty.

    fit = semkit.sem(model, parts, **options)

    assert_same(fit, semkit.sem(model, data[data["id"] > 60], **options))
    assert "Rows used" in fit.summary()


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"x1": HS["x1"].mask(HS.index < 3)}, {}, r"missing in 3 rows: x1 \(3\)"),
        ({"x1": np.inf}, {}, "x1 holds a value too large"),
        ({"x1": "a"}, {}, "x1 holds text"),
        ({"x1": 1.0}, {}, "no variation in x1"),
        ({"x1": pd.Categorical(HS["sex"], ordered=True)}, {}, "Ordinal variables"),
        ({}, {"group": "grade"}, "grade has gaps"),
        ({}, {"cluster": "id"}, "cluster= needs the rows"),
        ({}, {"missing": "fiml"}, "needs the rows"),
    ],
)
def test_what_partitions_cannot_do_is_refused(change, options, message):
    with pytest.raises(semkit.SemkitError, match=message):
        semkit.sem(MODEL, dd.from_pandas(HS.assign(**change), npartitions=2), **options)
