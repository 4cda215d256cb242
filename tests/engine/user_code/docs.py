"""The examples of docs/own-work.md."""

import re

from tests.helpers import ROOT

PAGE = ROOT / "docs/own-work.md"


def documented_files():
    return {name: code for code, name in re.findall(r"```python\n(# (\S+)\n.*?)```", PAGE.read_text(), re.S)}
