"""Keeps users' code out of the runner, where whatever it left behind would change later jobs."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial

import torch

from engine.cohort import Cohort, Crew, Deliveries, Order
from engine.jobs.fork_server import Child, isolated
from engine.request import Request
from engine.spread.orders import Sender, unpack_saves
from engine.spread.worker import serve

# These are slow to import, and importing them starts neither CUDA nor OpenMP.
_SAFE_TO_PRELOAD = ("matplotlib", "pandas", "scipy", "sklearn", "torchvision")


def modules_to_preload(request: Request) -> list[str]:
    imported = {name for snapshot in request.code.values() for name in snapshot.imports()}
    slow = sorted(name for name in imported if name.partition(".")[0] in _SAFE_TO_PRELOAD)
    return ["torch._dynamo", *slow]  # torch's optimiser classes import it on first use.


@contextmanager
def method_process(sender: Sender, others: Crew | None) -> Iterator[Crew]:
    with ExitStack() as stack:
        yield _MethodProcess(sender, others, stack)


class _MethodProcess:
    """Applies a user's method in a process that does nothing else, unless `others` take that work."""

    def __init__(self, sender: Sender, others: Crew | None, stack: ExitStack) -> None:
        self._sender, self._others, self._stack = sender, others, stack
        self._child: Child | None = None

    def takes(self, cohort: Cohort, groups: int) -> bool:
        # Started before any training, so that a file that does not import fails its job at once.
        self._started()
        return cohort.runs_user_code or self._others_take(cohort, groups)

    def carry_out(
        self,
        cohort: Cohort,
        groups: Sequence[list[int]],
        order: Callable[[list[int]], Order],
        report: Callable[[float], None],
    ) -> Deliveries:
        if self._others and self._others_take(cohort, len(groups)):
            yield from self._others.carry_out(cohort, groups, order, report)
        elif cohort.runs_user_code:
            child, members = self._started(), groups[0]
            torch.cuda.empty_cache()
            child.send(self._sender.pack(order(members)))
            yield members, unpack_saves(child.result(lambda share: report(share * len(members)), 0.0))

    def _others_take(self, cohort: Cohort, groups: int) -> bool:
        return self._others is not None and self._others.takes(cohort, groups)

    def _started(self) -> Child:
        if self._child is None:
            bench, preload = self._sender.bench, modules_to_preload(self._sender.request)
            self._child = self._stack.enter_context(isolated(serve, bench.device, True, preload=preload))
            self._child.send(self._sender.kit)
            self._child.result(partial(bench.workshop.report, "loading your method"), 0.0)
        return self._child
