"""A real Ray cluster on this machine. Ray looks up outside addresses as it starts, so it gets only a loopback."""

import os
import secrets
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.helpers import cli_command, wait_until

ADDRESS = "127.0.0.2:6379"
_OWN_PROCESSES = ["--pid", "--fork", "--kill-child", "--mount-proc"]
NAMESPACES = ["unshare", "--map-root-user", "--net", *_OWN_PROCESSES]

_LOOPBACK_UP = """
import fcntl, socket, struct, sys
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 1))  # SIOCSIFFLAGS, IFF_UP
print(flush=True)
sys.stdin.read()
"""
_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(32),
    "RAY_health_check_initial_delay_ms": "0",
    "RAY_health_check_period_ms": "500",
}


class RayCluster:
    """Closing it ends every process that was started in it."""

    def __init__(self, hidden):
        """The nodes cannot see into the `hidden` folders."""
        self._hidden, self._nodes = hidden, []
        self._folder = Path(tempfile.mkdtemp(prefix="ray", dir="/tmp"))  # The path of a socket must be short.
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._holder = subprocess.Popen([*NAMESPACES, sys.executable, "-c", _LOOPBACK_UP], **pipes)
        assert self._holder.stdout.readline()
        self._enter = [
            "nsenter",
            "--target",
            str(_child(self._holder.pid)),
            "--preserve-credentials",
            "-U",
            "-n",
            "-m",
            "-p",
        ]

    def add_node(self, *options):
        """The first is the head. Returns a function that kills the node with all its processes."""
        number = len(self._nodes)
        role = ["--address", ADDRESS] if number else ["--head", "--include-dashboard=false", "--temp-dir", self._folder]
        ports = ["--min-worker-port", 20000 + 1000 * number, "--max-worker-port", 20999 + 1000 * number]
        start = [Path(sys.executable).with_name("ray"), "start", "--block", "--disable-usage-stats", *role, *ports]
        start += ["--node-ip-address", f"127.0.0.{2 + number}", "--object-store-memory", 200_000_000, *options]
        script = [f"mount -t tmpfs none {shlex.quote(str(folder))}" for folder in self._hidden]
        script.append(f"exec {shlex.join(map(str, start))}")
        log = self._folder / f"node{number}.log"
        with log.open("w") as output:
            node = subprocess.Popen(
                [*self._enter, "unshare", *(_OWN_PROCESSES if number else ["--mount"]), "sh", "-ec", "\n".join(script)],
                env=os.environ | _ENVIRONMENT | {"PYTHONUNBUFFERED": "1", "NODE": str(number)},
                stdout=output,
                stderr=output,
            )
        self._nodes.append(node)
        wait_until(lambda: "Ray runtime started" in log.read_text() or node.poll() is not None)
        assert node.poll() is None, log.read_text()
        return lambda: os.kill(_child(node.pid), 9)

    def cli(self, arguments, cwd):
        """Keyword arguments for subprocess that run the command line beside the head."""
        command = cli_command(arguments, _ENVIRONMENT)
        return command | {"args": [*self._enter, "env", "--chdir", str(cwd), *command["args"]]}

    def close(self):
        self._holder.communicate()
        for node in self._nodes:
            node.wait()
        shutil.rmtree(self._folder)


def _child(pid):
    return int(Path(f"/proc/{pid}/task/{pid}/children").read_text())
