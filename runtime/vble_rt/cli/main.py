"""Exit status and messages. Each verb is a module that is imported only when it is called."""

import importlib
import signal
import sys
import threading
import time
from collections.abc import Sequence

from vble_rt.cli.arguments import argument_parser

_OPTIONAL_PACKAGES = ("torch", "compressai", "onnxscript", "skimage", "torchmetrics", "torchvision")
_SECONDS_TO_CLEAN_UP = 3


def main(arguments: Sequence[str] | None = None) -> int:
    options = argument_parser().parse_args(arguments)
    if threading.current_thread() is threading.main_thread():
        _interrupt_once()
    try:
        return int(importlib.import_module(f"vble_rt.cli.{options.verb}").run(options) or 0)
    except (ValueError, OSError, MemoryError) as error:
        complain(error)
    except ModuleNotFoundError as error:
        if error.name not in _OPTIONAL_PACKAGES:
            raise
        extra = "lpips" if options.verb == "evaluate" else "export"
        complain(f"`{options.verb}` needs {error.name}: install vble-rt with its [{extra}] extra")
    except KeyboardInterrupt:
        return 130
    return 1


def _interrupt_once() -> None:
    """A scheduler's stop acts as Ctrl-C, and a second one does not break off the cleaning up."""
    last = float("-inf")

    def interrupt(*_: object) -> None:
        nonlocal last
        if time.monotonic() - last > _SECONDS_TO_CLEAN_UP:
            last = time.monotonic()
            raise KeyboardInterrupt

    signal.signal(signal.SIGTERM, interrupt)
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:  # as it is for a background job
        signal.signal(signal.SIGINT, interrupt)


def complain(cause: Exception | str) -> None:
    if isinstance(cause, OSError) and cause.filename:
        cause = f"{cause.filename}: {cause.strerror}"
    # Through tqdm, which clears the line of a progress bar first.
    from tqdm import tqdm

    tqdm.write(f"vble-rt: {str(cause) or 'out of memory'}", file=sys.stderr)
