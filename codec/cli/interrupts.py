"""Converts SIGINT, SIGTERM and SIGHUP to `KeyboardInterrupt`, so temporary files are removed."""

import _thread
import signal
import sys
import threading
from typing import Any

from codec.runner.workers import TERMINAL_SIGNALS

interrupt_requested = threading.Event()


def _handle_signal(signal_number: int, _: object) -> None:
    if signal.Signals(signal_number).name == "SIGHUP":  # a closed terminal sends it twice
        signal.signal(signal_number, signal.SIG_IGN)
    interrupt_requested.set()
    raise KeyboardInterrupt


def _handle_unraisable(unraisable: Any) -> None:
    """Raise an interrupt again if Python discarded it in a C callback of numba or soundfile."""
    if unraisable.exc_type is KeyboardInterrupt:
        retry = threading.Timer(0.01, _thread.interrupt_main, [signal.SIGTERM])
        retry.daemon = True
        retry.start()
    elif not interrupt_requested.is_set():
        sys.__unraisablehook__(unraisable)


def install_handlers() -> None:
    signal.signal(signal.SIGTERM, _handle_signal)
    for signal_number in TERMINAL_SIGNALS:
        if signal.getsignal(signal_number) != signal.SIG_IGN:  # as under nohup
            signal.signal(signal_number, _handle_signal)
    sys.unraisablehook = _handle_unraisable
