"""Ctrl-C, `SIGTERM` and `SIGHUP` cancel a run, until its outputs start to replace the old ones."""

import signal
import sys
from functools import partial

import click

if sys.platform == "win32":
    _TERMINATION_SIGNALS = (signal.SIGTERM,)
else:
    _TERMINATION_SIGNALS = (signal.SIGTERM, signal.SIGHUP)


def cancel_on_signals() -> None:
    """A signal that the parent ignores, as `nohup` does, stays ignored."""
    for signal_number in _TERMINATION_SIGNALS:
        if signal.getsignal(signal_number) is not signal.SIG_IGN:
            _set_handler_for_command(signal_number, is_ignored=False)


def ignore_cancellation_signals() -> None:
    """Ignore them for the rest of the command, so that a run that commits its outputs never reports an interruption."""
    for signal_number in (signal.SIGINT, *_TERMINATION_SIGNALS):
        _set_handler_for_command(signal_number, is_ignored=True)


def _set_handler_for_command(signal_number: int, *, is_ignored: bool) -> None:
    previous_handler = signal.signal(signal_number, signal.SIG_IGN if is_ignored else signal.default_int_handler)
    click.get_current_context().call_on_close(partial(signal.signal, signal_number, previous_handler))
