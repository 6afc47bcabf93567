import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import tensorflow as tf
from helpers import reserve_loopback_addresses

from ssgan_tf import SsganError, UserError
from ssgan_tf.training import rendezvous
from ssgan_tf.training.cluster import Cluster
from ssgan_tf.training.rendezvous import ClusterTask, WorkerGroup, read_cluster_task


def run_workers(function, worker_count=3):
    """Return the result or the SsganError of `function(group, index)` on each worker."""
    addresses = reserve_loopback_addresses(worker_count)

    def run_worker(index):
        group = WorkerGroup(ClusterTask(addresses, index))
        try:
            with group.connect():
                return function(group, index)
        except SsganError as error:
            return error

    with ThreadPoolExecutor(worker_count) as pool:
        return list(pool.map(run_worker, range(worker_count)))


def test_all_gather_returns_every_value_in_worker_order():
    assert run_workers(lambda group, index: group.all_gather({"error": index})) == 3 * [
        [{"error": 0}, {"error": 1}, {"error": 2}]
    ]


def test_error_on_one_worker_is_raised_on_all():
    def fail_on_last_worker(group, index):
        if index == 2:
            raise UserError("no such source")
        group.all_gather()

    errors = run_workers(fail_on_last_worker)
    assert [(error.exit_status, str(error).endswith("no such source")) for error in errors] == 3 * [(2, True)]


def test_validate_equal_names_the_setting_that_differs():
    errors = run_workers(lambda group, index: group.validate_equal({"seed": 0, "device count": 1 + index}), 2)
    assert all("device count: 1 on worker 0, 2 on worker 1" in str(error) for error in errors)


@pytest.mark.parametrize("index", [0, 1])
def test_connect_names_the_absent_worker_and_times_out(index, monkeypatch, capsys):
    monkeypatch.setattr(rendezvous, "CONNECT_TIMEOUT_SECONDS", 0.5)
    addresses = reserve_loopback_addresses(2)
    with pytest.raises(UserError, match="No connection"), WorkerGroup(ClusterTask(addresses, index)).connect():
        pass
    assert capsys.readouterr().out == f"Waiting for worker {1 - index} ({addresses[1 - index]})\n"


def test_read_cluster_task_puts_a_chief_task_first(monkeypatch):
    cluster = {"worker": ["b:2", "c:3"], "chief": ["a:1"]}
    monkeypatch.setenv("TF_CONFIG", json.dumps({"cluster": cluster, "task": {"type": "worker", "index": 0}}))
    assert read_cluster_task("multi_worker") == (["a:1", "b:2", "c:3"], 1)


@pytest.mark.parametrize(
    ("text", "message"),
    [("Collective ops is aborted by: socket closed", "Lost contact"), ("cuDNN launch failure", "cuDNN launch failure")],
)
def test_internal_error_is_lost_contact_only_if_a_collective_failed(text, message):
    cluster = Cluster(tf.distribute.get_strategy())
    cluster.is_single_worker = False
    with pytest.raises(SsganError, match=message), cluster.translate_collective_errors():
        raise tf.errors.InternalError(None, None, text)
