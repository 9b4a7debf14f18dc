import io

import joblib
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import semkit
from semkit import tasks
from semkit.tasks import in_batches, read_seed, run_tasks


def noise(batch, generator):
    return generator.normal(size=len(batch))


@settings(derandomize=True, max_examples=50)
@given(st.integers(1, 500), st.integers(1, 60))
def test_batches_cover_everything_once(count, most):
    batches = in_batches(count, most)
    assert [i for batch in batches for i in batch] == list(range(count))
    assert max(map(len, batches)) <= most


def test_the_answer_depends_on_the_seed_and_not_on_the_workers():
    alone = np.concatenate(run_tasks(noise, in_batches(20, 3), 1, "draw"))
    with joblib.parallel_config(backend="threading", n_jobs=3):
        shared = np.concatenate(run_tasks(noise, in_batches(20, 3), 1, "draw"))
    np.testing.assert_array_equal(alone, shared)
    assert len({*alone, *np.concatenate(run_tasks(noise, in_batches(20, 3), 2, "draw"))}) == 40


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_shows_only_on_a_terminal(monkeypatch, is_terminal):
    screen = io.StringIO()
    screen.isatty = lambda: is_terminal
    monkeypatch.setattr("sys.stderr", screen)
    monkeypatch.setattr(tasks, "_PATIENCE", 0)
    run_tasks(noise, in_batches(20, 3), 1, "draw")
    assert ("/20" in screen.getvalue()) == is_terminal


def test_an_interrupt_stops_the_rest():
    started = []

    def interrupted(batch, generator):
        started.append(batch.start)
        if batch.start == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_tasks(interrupted, in_batches(10, 1), 1, "draw")
    assert started == [0, 1, 2]


@pytest.mark.parametrize("seed", [-1, 1.5, "1", True])
def test_a_bad_seed_is_refused(seed):
    with pytest.raises(semkit.OptionError, match="seed"):
        read_seed(seed)
