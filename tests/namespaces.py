"""Linux namespaces, for tests that must be kept from the network or from writing."""

import shutil
import subprocess

import pytest

from tests.engine.distributed.ray_cluster import NAMESPACES


def confined_to(folder):
    """A command prefix: only a loopback, a read-only root apart from the folder, and no process left behind."""
    script = 'mount --bind "$0" "$0"; mount -o remount,bind,ro /; exec "$@"'
    return _usable([*NAMESPACES, "sh", "-ec", script, str(folder)])


def mounted_read_only(folder):
    """A command prefix under which even root cannot write to the folder."""
    script = 'mount --bind "$0" "$0"; mount -o remount,bind,ro "$0"; exec "$@"'
    return _usable(["unshare", "--map-root-user", "--mount", "sh", "-ec", script, str(folder)])


def without_privileges():
    """A command prefix under which permissions bind root too."""
    return _usable(["unshare", "--map-user=1000", "--map-group=1000"])


def _usable(prefix):
    if not shutil.which("unshare") or subprocess.run([*prefix, "true"]).returncode:
        pytest.skip("needs Linux namespaces")
    return prefix
