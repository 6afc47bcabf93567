"""Exception types. Each has the exit status of the command that it ends."""

import difflib
from collections.abc import Iterable


class SsganError(Exception):
    """Reported as one message, without a traceback."""

    exit_status = 1


class UserError(SsganError):
    """An invalid argument, file or environment. The message names the cause and the remedy."""

    exit_status = 2


class DivergedError(SsganError):
    """A loss or a weight is not finite."""

    exit_status = 3


class StoppedError(SsganError):
    """A signal stopped the run, which can be resumed."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.exit_status = 128 + signal_number


def format_suggestion(name: str, valid_names: Iterable[str]) -> str:
    """Return " Did you mean X?" for the closest valid names, or an empty string."""
    valid_names = list(valid_names)
    same_suffix_names = [other for other in valid_names if other.rpartition(".")[2] == name.rpartition(".")[2]]
    matches = same_suffix_names or difflib.get_close_matches(name, valid_names, n=1)
    return f" Did you mean {' or '.join(matches)}?" if matches else ""
