"""A TCP control channel between the workers of TF_CONFIG, opened before TensorFlow's collectives.

TensorFlow waits for absent workers in C++, silently and without handling signals. Waiting here is logged, can be
interrupted and has a timeout. The chief listens on its own port, and closes the listener before TensorFlow binds it.
"""

import json
import logging
import os
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from ssgan_tf.errors import SsganError, UserError

CONNECT_TIMEOUT_SECONDS = 1800
_LOG_INTERVAL_SECONDS = 60
_POLL_SECONDS = 0.2
_HANDSHAKE_TIMEOUT_SECONDS = 5
_MAX_MESSAGE_BYTES = 1 << 24
_GREETING = "ssgan-tf rendezvous"
logger = logging.getLogger(__name__)


class ClusterTask(NamedTuple):
    """The `host:port` of every worker, with the chief first, and the index of this process among them."""

    addresses: list[str]
    worker_index: int


def read_cluster_task(strategy_name: str) -> ClusterTask:
    """Parse TF_CONFIG for `multi_worker`. Any other strategy has one worker."""
    if strategy_name != "multi_worker":
        return ClusterTask(["localhost:0"], 0)
    try:
        tf_config = json.loads(os.environ["TF_CONFIG"])
        cluster = tf_config["cluster"]
        addresses = [*cluster.get("chief", []), *cluster.get("worker", [])]
        for address in addresses:
            _split_address(address)
        own_address = cluster[tf_config["task"]["type"]][int(tf_config["task"]["index"])]
        return ClusterTask(addresses, addresses.index(own_address))
    except LookupError, ValueError, TypeError, AttributeError:
        example = '{"cluster": {"worker": ["a:2222", "b:2222"]}, "task": {"type": "worker", "index": 0}}'
        raise UserError(
            f"--strategy=multi_worker needs TF_CONFIG to name the cluster and this task, such as {example}"
        ) from None


def create_lost_contact_error(reason: str) -> SsganError:
    return SsganError(
        f"Lost contact with another worker ({reason}). Restart all workers to resume from the last checkpoint."
    )


class _Connection:
    """One JSON value per line."""

    def __init__(self, connection: socket.socket) -> None:
        connection.settimeout(_HANDSHAKE_TIMEOUT_SECONDS)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        self.socket = connection
        self._reader = connection.makefile("rb")

    def send(self, message: Any) -> None:
        with suppress(OSError):  # The next `receive` reports the peer's last message, or the disconnection.
            self.socket.sendall(json.dumps(message).encode() + b"\n")

    def receive(self) -> Any:
        try:
            message = json.loads(self._reader.readline(_MAX_MESSAGE_BYTES))
        except OSError, ValueError:
            raise create_lost_contact_error("connection closed") from None
        if isinstance(message, dict) and "error" in message:
            error = SsganError(message["error"])
            error.exit_status = message["exit_status"]
            raise error
        return message

    def close(self) -> None:
        self._reader.close()
        self.socket.close()


class WorkerGroup:
    """The chief has a connection to every other worker, and they have one to the chief."""

    def __init__(self, task: ClusterTask) -> None:
        self.task = task
        self.is_chief = task.worker_index == 0
        self.connections: dict[int, _Connection] = {}

    def all_gather(self, value: Any = None) -> list[Any]:
        """Wait for every worker, and return their JSON values in worker order."""
        if not self.is_chief:
            self.connections[0].send([value])
            return self.connections[0].receive()
        values = [value, *(self.connections[index].receive()[0] for index in sorted(self.connections))]
        for connection in self.connections.values():
            connection.send(values)
        return values

    def validate_equal(self, settings: dict[str, Any]) -> None:
        """Raise a UserError on every worker unless all of them pass the same `settings`."""
        chief_settings, *other_settings = self.all_gather(settings)
        for index, worker_settings in enumerate(other_settings, 1):
            for key, chief_value in chief_settings.items():
                if worker_settings.get(key) != chief_value:
                    raise UserError(
                        f"The workers differ in {key}: {chief_value} on worker 0, {worker_settings.get(key)} on worker "
                        f"{index}. Give each the same command, images and number of GPUs."
                    )

    def _poll_until_connected(self, indices: list[int]) -> Iterator[None]:
        start_time = time.monotonic()
        next_log_time = start_time
        while missing_indices := [index for index in indices if index not in self.connections]:
            names = ", ".join(f"worker {index} ({self.task.addresses[index]})" for index in missing_indices)
            if time.monotonic() - start_time > CONNECT_TIMEOUT_SECONDS:
                raise UserError(
                    f"No connection from {names} after {CONNECT_TIMEOUT_SECONDS} seconds. "
                    "Start it, or correct TF_CONFIG."
                )
            if time.monotonic() >= next_log_time:
                logger.info("Waiting for %s", names)
                next_log_time += _LOG_INTERVAL_SECONDS
            yield

    def _accept_workers(self) -> None:
        _, port = _split_address(self.task.addresses[0])
        is_dual_stack = socket.has_dualstack_ipv6()
        family = socket.AF_INET6 if is_dual_stack else socket.AF_INET
        indices = list(range(1, len(self.task.addresses)))
        with socket.create_server(("", port), family=family, dualstack_ipv6=is_dual_stack) as listener:
            listener.settimeout(_POLL_SECONDS)
            for _ in self._poll_until_connected(indices):
                with suppress(TimeoutError, SsganError):
                    connection = _Connection(listener.accept()[0])
                    connection.send(_GREETING)
                    if (index := connection.receive()) in indices:
                        self.connections[index] = connection

    def _connect_to_chief(self) -> None:
        address = _split_address(self.task.addresses[0])
        for _ in self._poll_until_connected([0]):
            time.sleep(_POLL_SECONDS)
            with suppress(OSError, SsganError):
                connection = _Connection(socket.create_connection(address, _HANDSHAKE_TIMEOUT_SECONDS))
                if connection.receive() == _GREETING:  # The port may still belong to a previous run's gRPC server.
                    connection.send(self.task.worker_index)
                    self.connections[0] = connection

    @contextmanager
    def connect(self) -> Iterator[None]:
        """Connect all workers. An SsganError in the block is also raised by the others' next `all_gather`."""
        try:
            if not self.is_chief:
                self._connect_to_chief()
            elif len(self.task.addresses) > 1:
                self._accept_workers()
            for connection in self.connections.values():
                connection.socket.settimeout(None)
            yield
        except SsganError as error:
            message = f"Worker {self.task.worker_index} stopped: {error}"
            for connection in self.connections.values():
                connection.send({"error": message, "exit_status": error.exit_status})
            raise
        finally:
            for connection in self.connections.values():
                connection.close()


def _split_address(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    return host.strip("[]"), int(port)
