"""The `ssgan` command, which the scripts in tools/ call too."""

import io
import signal
import sys
import threading
from collections.abc import Sequence
from typing import NoReturn

from tqdm import tqdm

from ssgan_tf import __version__
from ssgan_tf.cli import benchmark, evaluate, export, features, forgetting, prepare, probe, report, sample, sweep, train
from ssgan_tf.cli.flags import Flags
from ssgan_tf.errors import SsganError, UserError, format_suggestion
from ssgan_tf.runtime.startup import DISK_FULL_ERRNOS

COMMANDS = {
    module.__name__.rpartition(".")[2]: module
    for module in (train, prepare, sample, export, evaluate, features, probe, forgetting, sweep, report, benchmark)
}


def run(arguments: Sequence[str]) -> int:
    """Run a command and return its exit status."""
    try:
        _dispatch_command(*arguments)
    except SsganError as error:
        print(f"ssgan: {error}", file=sys.stderr)
        return error.exit_status
    except OSError as error:
        message = f"{error.strerror or error}: {error.filename}." if error.filename else f"{error.strerror or error}."
        if error.errno in DISK_FULL_ERRNOS:
            message += " Nothing already saved is lost: free some space, and run the same command again."
        print(f"ssgan: {message}", file=sys.stderr)
        return UserError.exit_status
    except MemoryError:
        print("ssgan: Out of host memory. Lower the batch size, the image count or the resolution.", file=sys.stderr)
        return UserError.exit_status
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return 0


def _dispatch_command(name: str = "--help", *arguments: str) -> None:
    if name in ("--help", "-h", "help"):
        print(
            "usage: ssgan COMMAND [flags]\n",
            *(f"  {command:12}{module.__doc__}" for command, module in COMMANDS.items()),
            sep="\n",
        )
    elif name == "--version":
        print(__version__)
    elif name in COMMANDS:
        COMMANDS[name].run_command(Flags(name, str(COMMANDS[name].__doc__)), arguments)
    else:
        raise UserError(
            f"Unknown command {name}.{format_suggestion(name, COMMANDS)} The commands are {', '.join(COMMANDS)}."
        )


def main(command: str | None = None) -> NoReturn:
    if isinstance(sys.stdout, io.TextIOWrapper):  # A file name that the terminal cannot encode must not raise.
        sys.stdout.reconfigure(errors="backslashreplace")
    tqdm.set_lock(threading.RLock())  # The default lock starts a resource tracker process, which warns after a kill.
    sys.exit(run([command, *sys.argv[1:]] if command else sys.argv[1:]))
