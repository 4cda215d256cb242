"""One network's margins with its batch norm folded, against the ordinary model, channels-last, in batches of 500."""

import torch

from engine.classifier.evaluation import evaluate
from engine.ensemble.models import Ensemble, Stream, initial_weights, member_rngs, stack
from engine.scoring.klom import margins
from tests.perf.gpu_trial import Trial
from tests.perf.precision import task_on
from tests.perf.timing import faster, heading, seconds

CPU = torch.device("cpu")


@torch.no_grad()
def compare(name, count):
    data = Trial(CPU, train=count, val=10).data
    task, examples, rngs = task_on(data, name), data[0], member_rngs(Stream.ORIGINALS, [0], draw=1)
    models = Ensemble(task.build(), stack(initial_weights(task.build, rngs), CPU), rngs)
    model = task.build().to(memory_format=torch.channels_last).eval()
    model.load_state_dict(models.member(0))

    def ordinary():
        return torch.cat([margins(model(batch.inputs[0]), batch.labels[0]) for batch in examples.in_order(1, 500)])

    def folded():
        return evaluate(models, examples, task.eval_size)["margins"][0]

    torch.testing.assert_close(folded(), ordinary())
    faster(f"{name} on {count:,} images", seconds(folded, 3), seconds(ordinary, 3), target=1)


if __name__ == "__main__":
    heading("Evaluation with folded batch norm")
    for name, count in (("cnn", 20_000), ("resnet9", 500), ("resnet18", 500)):
        compare(name, count)
