"""Keeps users' code out of the runner, where whatever it left behind would change later jobs."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial

import torch

from engine.config.request import Request
from engine.distributed.work_items import WorkSender, unpack_saves
from engine.distributed.worker import serve
from engine.ensemble.spec import EnsembleSpec, WorkerPool, WorkItem, WorkResults
from engine.jobs.execution.fork_server import Child, isolated

# These are slow to import, and importing them starts neither CUDA nor OpenMP.
_SAFE_TO_PRELOAD = ("matplotlib", "pandas", "scipy", "sklearn", "torchvision")


def modules_to_preload(request: Request) -> list[str]:
    imported = {name for snapshot in request.code.values() for name in snapshot.imports()}
    slow = sorted(name for name in imported if name.partition(".")[0] in _SAFE_TO_PRELOAD)
    return ["torch._dynamo", *slow]  # torch's optimiser classes import it on first use.


@contextmanager
def method_process(sender: WorkSender, others: WorkerPool | None) -> Iterator[WorkerPool]:
    with ExitStack() as stack:
        yield _MethodProcess(sender, others, stack)


class _MethodProcess:
    """Applies a user's method in a new process for each setting, unless `others` take that work."""

    def __init__(self, sender: WorkSender, others: WorkerPool | None, stack: ExitStack) -> None:
        self._sender, self._others, self._stack = sender, others, stack
        self._child: Child | None = None
        self._setting_key: str | None = None

    def takes(self, spec: EnsembleSpec, groups: int) -> bool:
        # Started before any training, so that a file that does not import fails its job at once.
        self._started()
        return spec.runs_user_code or self._others_take(spec, groups)

    def carry_out(
        self,
        spec: EnsembleSpec,
        groups: Sequence[list[int]],
        item: Callable[[list[int]], WorkItem],
        report: Callable[[float], None],
    ) -> WorkResults:
        if self._others and self._others_take(spec, len(groups)):
            yield from self._others.carry_out(spec, groups, item, report)
        elif spec.runs_user_code:
            if self._setting_key not in (None, spec.key):  # What one setting left behind must not reach the next.
                self._stack.close()
                self._child = None
            self._setting_key = spec.key
            child, members = self._started(), groups[0]
            torch.cuda.empty_cache()
            child.send(self._sender.pack(item(members)))
            yield members, unpack_saves(child.result(lambda share: report(share * len(members)), 0.0))

    def _others_take(self, spec: EnsembleSpec, groups: int) -> bool:
        return self._others is not None and self._others.takes(spec, groups)

    def _started(self) -> Child:
        if self._child is None:
            benchmark, preload = self._sender.benchmark, modules_to_preload(self._sender.request)
            self._child = self._stack.enter_context(isolated(serve, benchmark.device, True, preload=preload))
            self._child.send(self._sender.opening_message)
            self._child.result(partial(benchmark.builder.report, "loading your method"), 0.0)
        return self._child
