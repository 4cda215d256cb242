"""Keeps the secrets in the environment out of logs and error messages."""

import os
import re
from urllib.parse import unquote

_NAME = re.compile(r"(TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?|AUTH|KEY)$|SECRET|PASSWORD", re.IGNORECASE)
_IN_ADDRESS = re.compile(r"://([^/\s]+)@")
_SHORTEST = 6
"""A shorter value is likely a setting, and would be found all over a log."""
_HIDDEN = b"[hidden]"


class Secrets:
    """The values of variables that are named like one, and the credentials in any address."""

    def __init__(self) -> None:
        found = {value for name, value in os.environ.items() if _NAME.search(name)}
        for credentials in _IN_ADDRESS.findall(" ".join(os.environ.values())):
            password = credentials.rpartition(":")[2]
            found |= {credentials, password, unquote(password)}
        self._values = sorted((os.fsencode(each) for each in found if len(each) >= _SHORTEST), key=len, reverse=True)

    def hide(self, content: bytes) -> bytes:
        for value in self._values:
            content = content.replace(value, _HIDDEN)
        return content

    def unfinished(self, content: bytes) -> int:
        """How many of its last bytes may be the start of one."""
        sizes = (size for value in self._values for size in range(1, len(value)) if content.endswith(value[:size]))
        return max(sizes, default=0)


def without_secrets(text: str) -> str:
    return Secrets().hide(text.encode(errors="backslashreplace")).decode(errors="replace")
