"""How a Loader's workers start, fail and end."""

import gc
import itertools
import multiprocessing
import os
import signal
import threading
import time

import pytest
from helpers import plain
from own import Numbers, Stream
from torch.utils.data import DataLoader, get_worker_info

import textfields as tf

SCHEMA = tf.Schema(n=tf.RawField())
ROWS = [{"n": n} for n in range(12)]
ENDLESS = {"repeat": True, "steps_per_epoch": 2}


@pytest.fixture
def list_workers():
    others = set(multiprocessing.active_children())
    return lambda: set(multiprocessing.active_children()) - others


@pytest.fixture
def ctrl_c():
    """A background job ignores SIGINT, and so would its workers."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize("persistent", [False, True])
def test_deleting_an_endless_loader_ends_its_workers(persistent, list_workers):
    loader = tf.Loader(
        Stream(ROWS), SCHEMA, batch_size=2, num_workers=1, persistent_workers=persistent, **ENDLESS
    )
    gc.disable()
    try:
        assert len(list(loader)) == 2 and len(list_workers()) == 1
        del loader
        assert not list_workers()
    finally:
        gc.enable()


@pytest.mark.parametrize(
    ("data", "options"), [(ROWS, {"persistent_workers": True}), (Stream(ROWS), ENDLESS)]
)
def test_the_next_pass_works_after_ctrl_c_ended_the_workers(data, options, list_workers, ctrl_c):
    loader = tf.Loader(data, SCHEMA, batch_size=2, num_workers=1, **options)
    unbroken = tf.Loader(data, SCHEMA, batch_size=2, **options)
    assert plain(list(loader)) == plain(list(unbroken))
    [worker] = list_workers()
    os.kill(worker.pid, signal.SIGINT)
    worker.join(30)
    assert not worker.is_alive()
    assert plain(list(loader)) == plain(list(unbroken))


def test_ctrl_c_while_waiting_ends_the_workers(list_workers, ctrl_c):
    armed = multiprocessing.Value("b", True)

    def rows():
        if armed.value:
            armed.value = False
            os.kill(os.getppid(), signal.SIGINT)
            time.sleep(0.3)
        return iter(ROWS)

    def wait_for_the_main_process(_):
        time.sleep(0.3 * armed.value)

    options = {"multiprocessing_context": "fork", "worker_init_fn": wait_for_the_main_process}
    loader = tf.Loader(
        rows, SCHEMA, batch_size=2, num_workers=1, persistent_workers=True, **options
    )
    with pytest.raises(KeyboardInterrupt):
        list(loader)
    assert not list_workers()
    assert len(list(loader)) == 6


def test_resuming_may_take_longer_than_the_timeout():
    def slow():
        for row in Numbers(0, 1000):
            time.sleep(0.01)
            yield row

    def make(data, **options):
        return tf.Loader(data, SCHEMA, batch_size=1, num_workers=2, **options)

    fast = make(Numbers(0, 1000))
    batches = iter(fast)
    assert len(list(itertools.islice(batches, 251))) == 251
    resumed = make(slow, timeout=2)
    resumed.load_state_dict(fast.state_dict())
    assert [batch["n"] for batch in itertools.islice(resumed, 3)] == [[251], [252], [253]]


UNPICKLABLE = [*ROWS[:5], {"n": threading.Lock()}]


@pytest.mark.parametrize(
    ("make", "place"),
    [
        (lambda **o: tf.Loader(UNPICKLABLE, SCHEMA, **o), "row 5"),
        (lambda **o: tf.Loader(Stream(UNPICKLABLE), SCHEMA, **o), "row 5"),
        (lambda **o: tf.Loader(UNPICKLABLE, tf.RawField(), **o), "row 5"),
        (lambda **o: DataLoader(UNPICKLABLE, collate_fn=SCHEMA.collator(), **o), "item 1 of"),
    ],
)
def test_a_raw_value_that_cannot_leave_a_worker_is_named(make, place):
    batches = iter(make(batch_size=2, num_workers=1, timeout=30, multiprocessing_context="fork"))
    with pytest.raises(tf.DataError, match=f"{place}.*cannot be pickled.*num_workers=0") as caught:
        list(batches)
    caught.value.__traceback__ = None  # which would keep a stock DataLoader's worker


def test_a_raw_value_that_stays_in_the_worker_need_not_be_picklable():
    def count(rows):
        return len(SCHEMA.process(rows)["n"])

    options = {"num_workers": 1, "multiprocessing_context": "fork"}
    assert list(DataLoader(UNPICKLABLE, batch_size=6, collate_fn=count, **options)) == [6]


class Opened:
    handle = None

    def __len__(self):
        return 1

    def __getitem__(self, index):
        return {"n": (self.handle, get_worker_info().dataset is self)}


def open_in_worker(worker_id):
    dataset = get_worker_info().dataset
    dataset.handle, dataset.rows = worker_id, [{"n": (worker_id, True)}]


@pytest.mark.parametrize("data", [Opened(), Stream([])])
def test_worker_init_fn_reaches_the_dataset(data):
    [batch] = tf.Loader(data, SCHEMA, batch_size=1, num_workers=1, worker_init_fn=open_in_worker)
    assert batch["n"] == [(0, True)] and type(batch["n"]) is list
