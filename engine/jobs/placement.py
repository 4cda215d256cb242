"""Where a job's groups of models run: on its own device, on the spare GPUs too, or on a cluster."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field, replace

from engine.cohort import Crew, Report
from engine.errors import InputError
from engine.family import AnyBench
from engine.jobs.launch import RAY, Launch
from engine.jobs.spare_gpus import SpareGpus
from engine.methods import Method
from engine.published import MarginsBench
from engine.request import Request
from engine.spread.cluster import Cluster, ClusterCrew, connect
from engine.spread.local import PATIENCE_SECONDS, LocalCrew, Offer
from engine.spread.orders import Divisible, Sender
from store.database import Store

Opener = Callable[[Request], AnyBench]


class Placement:
    """On the job's own device."""

    is_local = True
    key: object = None
    """A bench that was opened for one key is not reused for another."""

    def open(self, opener: Opener, request: Request, method: Method) -> AnyBench:
        return opener(request)

    def crew(self, request: Request, bench: AnyBench, method: Method) -> AbstractContextManager[Crew | None]:
        return nullcontext()


@dataclass
class OnSpareGpus(Placement):
    offer: Offer
    patience: float = PATIENCE_SECONDS

    def crew(self, request: Request, bench: AnyBench, method: Method) -> AbstractContextManager[Crew | None]:
        if not isinstance(bench, Divisible):
            return nullcontext()
        return LocalCrew(Sender(request, bench, method).with_precision(), self.offer, self.patience)


@dataclass
class OnCluster(Placement):
    cluster: Cluster
    key: object = field()
    is_local = False

    def open(self, opener: Opener, request: Request, method: Method) -> AnyBench:
        """The precision keys the cache, and only a node can tell which one suits it."""
        bench = opener(request)
        site = self.cluster.site(_sender(request, bench, method), bench.workshop.report)
        if site.precision != bench.precision:
            bench = opener(replace(request, precision=site.precision))
        bench.workshop.group_size, bench.workshop.remote_hardware = site.group_size, site.hardware
        return bench

    def crew(self, request: Request, bench: AnyBench, method: Method) -> AbstractContextManager[Crew | None]:
        return nullcontext(ClusterCrew(self.cluster, _sender(request, bench, method).with_precision()))


@contextmanager
def placement_of(store: Store, launch: Launch, slot: str, report: Report) -> Iterator[Placement]:
    if slot == RAY:
        report("joining the cluster", 0)
        with connect(launch.cluster, launch.devices[RAY]) as cluster:
            yield OnCluster(cluster, (launch.cluster, cluster.device))
    elif len(launch.devices) > 1:
        with SpareGpus(store, launch, slot) as spare:
            yield OnSpareGpus(spare.offer)
    else:
        yield Placement()


def _sender(request: Request, bench: AnyBench, method: Method) -> Sender:
    if not isinstance(bench, Divisible) or isinstance(bench, MarginsBench):
        raise InputError(f"{bench.label} has no groups of models to send to a cluster. Run it without one.")
    return Sender(request, bench, method)
