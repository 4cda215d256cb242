"""Makes the README's screenshot from real evaluations in a temporary store. Run it with `make screenshot`."""

import asyncio
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from store.db.database import Store
from tui.app import Dashboard
from tui.state.session import Session

PICTURE = Path(__file__).with_name("screenshot.svg")
RUNS = (
    "retrain",
    "finetune",
    "finetune --set lr=0.05 --quick",
    "delete",
    "scrub",
    "salun",
    "neggrad-plus",
    "random-labels --quick",
    "gradient-ascent",
    "gradient-ascent --set lr=0.1",
)


async def photograph(store: Store) -> str:
    dashboard = Dashboard(Session(store))
    async with dashboard.run_test(size=(150, 38)) as pilot:
        await pilot.press("j", "j")
        await pilot.pause(2)
        return dashboard.export_screenshot(title="unlearn-tui")


def main() -> None:
    with tempfile.TemporaryDirectory() as home:
        environment = os.environ | {"UNLEARN_TUI_HOME": home}
        for run in RUNS:
            command = [sys.executable, "-m", "tui", "run", "digits", "--method", *run.split()]
            subprocess.run(command, env=environment, check=True, stdout=subprocess.DEVNULL)
        picture = asyncio.run(photograph(Store(Path(home))))
    # Without its web fonts the picture fetches nothing, and uses the reader's monospace font.
    picture = re.sub(r"@font-face \{.*?\}", "", picture, flags=re.DOTALL)
    PICTURE.write_text(picture.replace("<svg ", '<svg xml:space="preserve" ', 1), "utf-8")


if __name__ == "__main__":
    main()
