from engine.clip.network import IMAGE
from engine.clip.run import ClipRun
from engine.config.options import BatchSize, Rate
from engine.methods import method
from engine.methods.shared.lipschitz import Carry, Draws, Sigma, smooth


@method("reconstruction", aliases=("JiT",))
def lip(
    run: ClipRun, lr: Rate = 3e-4, sigma: Sigma = 0.5, draws: Draws = 25, batch_size: BatchSize = 32, carry: Carry = 1.0
) -> None:
    """Flatten the image embedding around each target image (Foster et al., arXiv 2402.01401).

    The paper is about classifiers. Taking the image tower for their model is our choice.
    """
    smooth(run.towers.images, [*run.towers.named(IMAGE).values()], run.forget, lr, batch_size, carry, sigma, draws)
