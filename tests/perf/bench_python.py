"""`import unlearn_tui` against importing polars, and the first `log` after it. Each is timed in a new process."""

import os
import subprocess
import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from tests.helpers import ROOT
from tests.perf.timing import at_most, compile_as_installed, heading, within

REPEATS = 9
LOG = "ut.log('mine', 'ours', {'acc_forget': 1.5, 'acc_val': 93.0}, config={'seed': time.time_ns()})"


def timed(statement, home, before=""):
    script = f"import time\n{before}\nstart = time.perf_counter()\n{statement}\nprint(time.perf_counter() - start)"
    environment = os.environ | {"PYTHONPATH": str(ROOT), "UNLEARN_TUI_HOME": str(home)}
    return float(subprocess.check_output([sys.executable, "-P", "-c", script], env=environment))


def main():
    compile_as_installed()
    heading("The Python interface")
    with TemporaryDirectory() as folder:
        imported = "import unlearn_tui as ut"
        pairs = [(timed(imported, folder), timed("import polars", folder)) for _ in range(REPEATS)]
        within("import unlearn_tui, against polars", *map(median, zip(*pairs, strict=True)), 2)
        homes = [Path(folder, str(number)) for number in range(REPEATS)]
        at_most("a log that creates the store", median(timed(LOG, home, imported) for home in homes), None)
        at_most("a process's first log", median(timed(LOG, home, imported) for home in homes), 0.1)
        at_most("its second", median(timed(LOG, home, f"{imported}\n{LOG}") for home in homes), 0.1)


if __name__ == "__main__":
    main()
