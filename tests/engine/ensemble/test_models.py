from dataclasses import replace

import pytest
import torch
from sklearn.datasets import load_digits
from torch import nn

from engine.ensemble.data import Examples
from engine.ensemble.models import Ensemble, Stream, initial_weights, member_rngs, seeded, stack
from engine.tasks import tasks

DIGITS = tasks()["digits"].setup
RECIPE = replace(DIGITS.recipe, epochs=2, lr=0.05)


def with_batch_norm():
    convolution = nn.Sequential(nn.Unflatten(1, (1, 8, 8)), nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.Tanh())
    return nn.Sequential(convolution, nn.Flatten(), nn.Linear(144, 10))


def trained(build, members, examples, device="cpu"):
    rngs = member_rngs(Stream.ORIGINALS, members, draw=1)
    models = Ensemble(build(), stack(initial_weights(build, rngs), torch.device(device)), rngs)
    RECIPE.train(models, examples.to(torch.device(device)))
    return models


def trained_with_plain_torch(build, member, examples):
    [rng] = member_rngs(Stream.ORIGINALS, [member], draw=1)
    model = build()
    model.load_state_dict(initial_weights(build, [rng])[0])
    optimiser = torch.optim.SGD(model.parameters(), RECIPE.lr, RECIPE.momentum, weight_decay=RECIPE.weight_decay)
    batches = [
        batch
        for _ in range(RECIPE.epochs)
        for batch in torch.tensor(rng.permutation(len(examples))).split(RECIPE.batch_size)
    ]
    for step, batch in enumerate(batches):
        optimiser.param_groups[0]["lr"] = RECIPE.lr * (1 - step / len(batches))
        optimiser.zero_grad()
        nn.functional.cross_entropy(model(examples.inputs[batch]), examples.labels[batch]).backward()
        optimiser.step()
    return model.state_dict()


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("build", [DIGITS.build, with_batch_norm])
def test_a_stacked_member_matches_an_ordinary_model_trained_alone(build, device):
    examples = DIGITS.load()[0][:300]
    alone = trained_with_plain_torch(build, 3, examples)
    torch.testing.assert_close(trained(build, range(5), examples, device).member(3), alone, atol=1e-5, rtol=1e-4)
    torch.testing.assert_close(trained(build, [3], examples, device).member(0), alone, atol=1e-5, rtol=1e-4)


def test_streams_draws_seeds_and_members_share_no_random_numbers():
    firsts = [
        rng.integers(2**62)
        for stream in Stream
        for draw in (1, 2)
        for seed in (0, 1, 2)
        for rng in member_rngs(stream, range(10), draw, seed)
    ]
    assert len(set(firsts)) == len(firsts)


def test_making_members_leaves_the_global_generator_alone():
    before = torch.get_rng_state()
    initial_weights(DIGITS.build, member_rngs(Stream.ORACLES, range(2), draw=1))
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_torchs_own_numbers_follow_the_member(device):
    def drawn(member):
        with seeded(member_rngs(Stream.METHOD, [member], draw=1)[0], torch.device(device)):
            return torch.rand(3, device=device).tolist()

    assert drawn(0) == drawn(0) != drawn(1)


def test_digits_are_scikit_learns():
    inputs, labels = load_digits(return_X_y=True)
    theirs = Examples(torch.tensor(inputs / 16).float(), torch.tensor(labels))

    def rows(*parts):
        return sorted(
            (*each.tolist(), int(label)) for part in parts for each, label in zip(part.inputs, part.labels, strict=True)
        )

    assert rows(*DIGITS.load()) == rows(theirs)
    assert len(DIGITS.load()[0]) == DIGITS.train_size
