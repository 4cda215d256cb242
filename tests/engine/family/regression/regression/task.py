from engine.regression.benchmark import LineBenchmark
from engine.regression.scorer import LineScorer

from engine.family.task import Task


class LineTask(Task):
    def open(self, request, resources, data=None):
        return LineBenchmark(request, resources)

    def scorer(self, benchmark, request, extras):
        return LineScorer(benchmark, request.models, extras=extras)
