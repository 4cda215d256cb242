"""A job has no terminal, so a debugger in a user's code could only fail in a puzzling way."""

import os
import sys
from pathlib import Path

from engine.errors import InputError

REMEDY = "A job has no terminal. To stop there, use `unlearn-tui run` with --debug."


def refuse_breakpoints() -> None:
    """From now on, in this process. PYTHONBREAKPOINT=0 still skips them."""
    sys.breakpointhook = _refuse


def _refuse(*_: object, **__: object) -> None:
    if os.environ.get("PYTHONBREAKPOINT") != "0":
        caller = sys._getframe(1)
        raise InputError(f"{Path(caller.f_code.co_filename).name}, line {caller.f_lineno} calls breakpoint(). {REMEDY}")
