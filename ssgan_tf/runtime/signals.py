"""Signal handlers that are installed for the duration of a `with` block."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ssgan_tf.errors import StoppedError


@contextmanager
def install_signal_handlers(handler: Callable[[int], None], *signal_numbers: signal.Signals) -> Iterator[None]:
    """Call `handler` with the signal number. Only the main thread may install handlers; in others this is a no-op."""
    if threading.current_thread() is not threading.main_thread():
        signal_numbers = ()
    previous_handlers = {
        number: signal.signal(number, lambda received_number, _frame: handler(received_number))
        for number in signal_numbers
    }
    try:
        yield
    finally:
        for number, previous_handler in previous_handlers.items():
            signal.signal(number, previous_handler)


@contextmanager
def preserve_sigterm_handler() -> Iterator[None]:
    """Reinstall Python's SIGTERM handler after a block in which native code replaces it."""
    try:
        yield
    finally:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, signal.getsignal(signal.SIGTERM))


class _Terminated(BaseException):
    """Not an Exception, so that no `except Exception` in a library discards it."""


@contextmanager
def raise_on_sigterm() -> Iterator[None]:
    """Interrupt the block with a StoppedError when SIGTERM arrives."""

    def interrupt(_signal_number: int) -> None:
        raise _Terminated

    try:
        with install_signal_handlers(interrupt, signal.SIGTERM):
            yield
    except _Terminated:
        raise StoppedError("Stopped by SIGTERM. The same command resumes.", signal.SIGTERM) from None
