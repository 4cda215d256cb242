"""A crew of processes on this machine, one for each GPU that is free."""

import logging
import os
import signal
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe, wait
from typing import Self, cast

import torch

from engine.cohort import Cohort, Deliveries, Order
from engine.spread.orders import Sender, unpack_saves

Offer = Callable[[Collection[str]], Mapping[str, Mapping[str, str]]]
"""Told the devices in use, gives those that may be used from now on, each with the environment for its process."""

PATIENCE_SECONDS = 3.0
"""A process takes about this long to start, so a shorter job is done alone."""
_POLL_SECONDS = 0.1
_SECONDS_BETWEEN_OFFERS = 1.0

log = logging.getLogger(__name__)


class _Helper:
    def __init__(self, name: str, environment: Mapping[str, str], sender: Sender) -> None:
        self.name, self.is_ready = name, False
        self.pipe, theirs = Pipe()
        with theirs:
            words = [str(theirs.fileno()), sender.bench.device.type, str(torch.get_num_threads())]
            command = [sys.executable, "-P", "-u", "-m", "engine.spread.worker", *words]
            self.process = subprocess.Popen(command, env=environment, pass_fds=[theirs.fileno()], process_group=0)
        threading.Thread(target=self._equip, args=(sender.kit,), daemon=True).start()

    def stop(self) -> None:
        if self.process.returncode is None:
            os.killpg(self.process.pid, signal.SIGKILL)  # With whatever a user's method started.
        self.process.wait()
        self.is_ready = False

    def _equip(self, kit: bytes) -> None:
        with suppress(EOFError, OSError):
            self.pipe.send_bytes(kit)
            self.pipe.recv()
            self.is_ready = True


class LocalCrew:
    """The job works alone until two helpers are ready, and then only hands out groups.

    A helper that fails, or whose GPU another job needs, is dropped and its group handed out again. With none left the
    job goes on alone, and so meets for itself whatever error they did.
    """

    def __init__(self, sender: Sender, offer: Offer, patience: float) -> None:
        self._sender, self._offer, self._patience = sender, offer, patience
        self._helpers: dict[str, _Helper] = {}
        self._recruiter = threading.Thread(target=self._recruit, daemon=True)
        self._closed, self._is_busy = threading.Event(), False
        self._has_run_user_code = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        if self._recruiter.ident:
            self._recruiter.join()
        for helper in self._helpers.values():
            helper.stop()

    def takes(self, cohort: Cohort, groups: int) -> bool:
        if self._has_run_user_code and not cohort.runs_user_code:
            return False
        if groups > 1 and not self._recruiter.ident:
            self._recruiter.start()
        return groups > 1 and not self._is_busy and len(self._ready()) > 1

    def carry_out(
        self,
        cohort: Cohort,
        groups: Sequence[list[int]],
        order: Callable[[list[int]], Order],
        report: Callable[[float], None],
    ) -> Deliveries:
        torch.cuda.empty_cache()  # One of the helpers is on the job's own GPU.
        self._has_run_user_code |= cohort.runs_user_code
        waiting, self._is_busy = deque(groups), True
        given: dict[_Helper, list[int]] = {}
        under_way: dict[_Helper, float] = {}
        try:
            while given or (waiting and self._ready()):
                for helper in [each for each in self._ready() if each not in given][: len(waiting)]:
                    given[helper] = waiting.popleft()
                    packed = self._sender.pack(order(given[helper]))
                    with suppress(OSError):  # Reading will show that it is gone.
                        helper.pipe.send_bytes(packed)
                pipes = {helper.pipe: helper for helper in given}
                for helper in [pipes[cast(Connection, each)] for each in wait(list(pipes), _POLL_SECONDS)]:
                    message = _heard(helper)
                    if isinstance(message, float):
                        under_way[helper] = message * len(given[helper])
                        continue
                    members, _ = given.pop(helper), under_way.pop(helper, None)
                    if message is None:
                        waiting.appendleft(members)
                    else:
                        log.debug("Models %d to %d came from %s", members[0], members[-1], helper.name)
                        yield members, unpack_saves(message)
                report(sum(under_way.values()))
        finally:
            self._is_busy = False
            for helper in given:  # Their work is no longer wanted. They are recruited anew.
                helper.stop()
                self._helpers.pop(helper.name, None)

    def _ready(self) -> list[_Helper]:
        return [helper for helper in list(self._helpers.values()) if helper.is_ready]

    def _recruit(self) -> None:
        """A helper that failed stays listed, so that it is not started again."""
        pause = self._patience
        while not self._closed.wait(pause):
            offered, pause = self._offer(list(self._helpers)), _SECONDS_BETWEEN_OFFERS
            for name in self._helpers.copy().keys() - offered.keys():
                if helper := self._helpers.pop(name, None):
                    log.info("Leaving %s to another job", name)
                    helper.stop()
            for name in offered.keys() - self._helpers.copy().keys() if len(offered) > 1 else ():
                log.info("Starting a helper on %s", name)
                self._helpers[name] = _Helper(name, offered[name], self._sender)


def _heard(helper: _Helper) -> float | bytes | None:
    try:
        return helper.pipe.recv()
    except (EOFError, OSError):
        log.warning("The helper on %s is gone, and its models will be made elsewhere", helper.name)
        helper.stop()
        return None
