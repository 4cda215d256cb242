"""A store whose lock another process holds, and one that cannot be written."""

import json
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager

import pytest

from store.db.benchmarks import list_benchmarks
from store.db.lock_holder import Holder, command_name, find_holder
from store.errors import StoreError
from tests.dashboard import dashboard
from tests.helpers import add_results, cli_command, result
from tests.namespaces import mounted_read_only, without_privileges
from tests.terminal import ENTER, Terminal
from tui.state.poller import GpusChanged, JobsChanged, WaitingChanged

HOLD = "import filelock, sys; lock = filelock.FileLock(sys.argv[1]); lock.acquire(); print(flush=True); input()"


@contextmanager
def suspended_holder(store):
    command = [sys.executable, "-c", HOLD, store.lock.path, "--token", "hunter2"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        try:
            holder.stdout.readline()
            holder.send_signal(signal.SIGSTOP)
            yield holder.pid
        finally:
            holder.kill()


def test_a_command_names_the_holder_and_then_goes_on(store):
    with suspended_holder(store) as pid:
        command = subprocess.Popen(
            **cli_command("benchmarks"), stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        )
        said = command.stderr.readline()
        store.lock.longest_wait = 0
        with pytest.raises(StoreError, match=f"Gave up .* pid {pid}"):
            list_benchmarks(store)
    assert f"pid {pid} (python" in said and f"on {socket.gethostname()}, which is suspended" in said
    assert "hunter2" not in said and "muse" in command.communicate()[0]


def test_a_holder_on_another_machine_is_known_by_its_note(store):
    list_benchmarks(store)
    assert find_holder(store.lock.path) == Holder.this_process()
    (store.home / "store.holder").write_text(json.dumps({"pid": 7, "command": "unlearn-tui\x1b", "host": "node2"}))
    assert str(find_holder(store.lock.path)) == "pid 7 (unlearn-tui?) on node2."


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("/v/bin/python /v/bin/unlearn-tui run digits --set key=secret", "unlearn-tui run"),
        ("python -P -u -m engine.jobs.supervisor /home cpu", "engine.jobs.supervisor"),
        ("python3 plot.py secret", "plot.py"),
        ("python -c secret", "python"),
        ("env TOKEN=secret flock", "env"),
    ],
)
def test_no_argument_of_a_holder_is_shown(line, name):
    assert command_name(line.split()) == name


def test_at_the_start_the_dashboard_names_the_holder_and_can_quit_or_go_on(store):
    with suspended_holder(store) as pid, Terminal() as impatient:
        impatient.sees(f"pid {pid}", "suspended")
        impatient.quit()
        patient = Terminal()
        patient.sees(f"pid {pid}")
    with patient:
        patient.sees("CIFAR-10 (Df)")
        patient.send("]")
        patient.sees("DELETE")
        patient.quit()


def test_an_open_dashboard_can_be_used_and_quit_while_it_waits(store):
    add_results(store, [result("a", klom=1), result("b", klom=2)])
    with Terminal() as terminal:
        terminal.sees("2 results")
        with suspended_holder(store) as pid:
            terminal.send("u" * 40)
            terminal.sees(f"pid {pid}")
            terminal.send(f"/method:b{ENTER}")
            terminal.sees("1 of 2 shown")
            terminal.quit()


async def test_an_open_dashboard_goes_on_once_the_store_is_free(store):
    async with dashboard(store) as user:
        with suspended_holder(store) as pid:
            await user.press("[")
            await user.sees(f"pid {pid}")
        await user.sees("41 results")
        await user.until(lambda: "Waiting" not in user.screen, 20)


@pytest.mark.parametrize("how", ["mount", "permissions"])
def test_a_read_only_store_is_read_even_if_it_is_out_of_date(measured, tmp_path, how):
    prefix = mounted_read_only(measured.home) if how == "mount" else without_privileges()
    with measured.write() as connection:
        connection.execute("UPDATE meta SET published = 'earlier'; DELETE FROM results WHERE benchmark = 'muse'")
        connection.execute("UPDATE jobs SET state = 'running', ended = NULL WHERE id = 1")
    if how == "permissions":
        subprocess.run(["chmod", "-R", "a-w", measured.home], check=True)

    def run(arguments):
        command = cli_command(arguments)
        return subprocess.run(
            prefix + command["args"], env=command["env"], cwd=tmp_path, capture_output=True, text=True
        )

    reads = {"rank muse": "MOX", "export digits/class:3": ".unlearn", "jobs": "running", "methods": "scrub"}
    for arguments, shown in reads.items():
        done = run(arguments)
        assert shown in done.stdout and not done.stderr, done.stderr
    for arguments in ("run digits --method finetune", "import digits-class-3.unlearn", "unregister mine"):
        assert "is read-only" in run(arguments).stderr, arguments
    with Terminal(prefix=prefix) as terminal:
        terminal.sees("read-only", "forget margins")
        terminal.send("x")
        terminal.sees("To make changes")
        terminal.quit()
    subprocess.run(["chmod", "-R", "u+w", measured.home], check=True)


async def test_news_that_arrives_as_the_dashboard_closes_is_dropped(store):
    add_results(store, [result("a", klom=1)])
    async with dashboard(store) as user:
        app = user.pilot.app
        close = app._close_all

        async def close_and_post():
            await close()
            for message in (JobsChanged([]), GpusChanged([]), WaitingChanged()):
                app.post_message(message)

        app._close_all = close_and_post
    assert app.return_code != 1
