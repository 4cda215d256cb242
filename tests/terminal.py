"""Runs the dashboard in a real terminal, as a user's shell would."""

import fcntl
import os
import pty
import re
import select
import signal
import struct
import subprocess
import termios
import time
import tty

from tests.helpers import cli_command

# Unlike a bare escape byte, this cannot be taken for the start of the next key.
ESCAPE = "\x1b[27u"
ENTER, PAGE_DOWN = "\r", "\x1b[6~"
_ENTERS_SCREEN, _LEAVES_SCREEN = b"\x1b[?1049h", b"\x1b[?1049l"
_CODES = re.compile(rb"\x1b\[[0-?]*[ -/]*[@-~]")


class Terminal:
    """UNLEARN_TUI_TEST_PROGRAM names an installed `unlearn-tui` to run instead of this checkout."""

    def __init__(self, arguments="", env=None, size=(120, 40), cwd=None, prefix=()):
        command = cli_command(arguments, {"TERM": "xterm-256color"} | (env or {}))
        if program := os.environ.get("UNLEARN_TUI_TEST_PROGRAM"):
            command["args"][:4] = [program]
            del command["env"]["PYTHONPATH"]
        environment = {name: value for name, value in command["env"].items() if name not in ("COLUMNS", "LINES")}
        self._terminal, self._attached = pty.openpty()
        tty.setraw(self._attached)  # Or else keys that are sent after a quit would be echoed.
        self._set_size(*size)
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), self._attached)
        self.process = subprocess.Popen(
            [*prefix, *command["args"]], env=environment, cwd=cwd, start_new_session=True, **streams
        )
        self.output, self._sent_at = b"", 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self._terminal)
        os.close(self._attached)

    @property
    def is_running(self):
        return self.process.poll() is None

    @property
    def printed(self):
        """What stays in the terminal after the dashboard, such as a traceback."""
        has_left = self.output.rfind(_LEAVES_SCREEN) >= self.output.rfind(_ENTERS_SCREEN)
        return _text(self.output.rpartition(_LEAVES_SCREEN)[2]).strip() if has_left else ""

    def send(self, keys):
        """In one burst."""
        self._sent_at = len(self.output)
        os.write(self._terminal, keys.encode())

    def resize(self, width, height):
        self._set_size(width, height)
        self.process.send_signal(signal.SIGWINCH)

    def read(self, seconds):
        start, deadline = len(self.output), time.monotonic() + seconds
        while select.select([self._terminal], [], [], max(0, deadline - time.monotonic()))[0]:
            self.output += os.read(self._terminal, 1 << 16)
        return self.output[start:]

    def shows(self, text, seconds=60):
        """Whether the text is drawn, after the last keys, before the time is up or the dashboard has ended."""
        deadline = time.monotonic() + seconds
        while text not in _text(self.output[self._sent_at :]):
            if time.monotonic() > deadline or not (self.is_running or self.read(0)):
                return False
            self.read(0.05)
        return True

    def sees(self, *texts, seconds=60):
        for text in texts:
            assert self.shows(text, seconds), f"{text!r} did not appear:\n{_text(self.output)[-4000:]}"

    def ends(self, seconds=30):
        """Of its own accord, and with nothing to report."""
        deadline = time.monotonic() + seconds
        while self.is_running and time.monotonic() < deadline:
            self.read(0.05)
        self.read(0)
        assert not self.is_running, f"It does not quit:\n{_text(self.output)[-4000:]}"
        assert (self.process.returncode, self.printed) == (0, ""), self.printed

    def quit(self):
        self.send("q")
        self.ends()

    def _set_size(self, width, height):
        fcntl.ioctl(self._attached, termios.TIOCSWINSZ, struct.pack("4H", height, width, 0, 0))


def _text(output):
    return _CODES.sub(b"", output).decode(errors="replace")
