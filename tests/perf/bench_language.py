"""All the language metrics on distilgpt2 (a download of 350 MB), against one example at a time."""

import numpy as np
import torch
from transformers import AutoModelForCausalLM

from engine.ensemble.models import stack
from engine.language.data import Corpus, Passage, evaluation_data_of, tokenised
from engine.language.evaluation import evaluate_models
from engine.language.facts import ALL
from engine.language.hub import HubNetwork
from engine.language.models import LanguageModels
from tests.perf.plain_language import one_at_a_time
from tests.perf.timing import faster, heading, once

MODEL, ROWS = "distilbert/distilgpt2", 24


def main():
    heading("Language metrics")
    # Answers of 3 to 27 words, about as long as TOFU's.
    rows = [
        Passage(", ".join(fact.text for fact in ALL[at : at + 1 + at % 9]), ALL[at].prompt) for at in range(3 * ROWS)
    ]
    corpus, cpu = Corpus(rows[:ROWS], rows[ROWS : 2 * ROWS], rows[2 * ROWS :]), torch.device("cpu")
    network = HubNetwork(MODEL, cpu)
    evaluation_data = evaluation_data_of(
        corpus, tokenised(corpus.forget, network), tokenised(corpus.retain, network), network
    )
    models = LanguageModels(network, stack([network.weights_of(MODEL)], cpu), [np.random.default_rng(0)])
    plain, ours, theirs = AutoModelForCausalLM.from_pretrained(MODEL).eval(), {}, {}
    baseline = once(lambda: theirs.update(one_at_a_time(plain, evaluation_data, network.decode, network.end)))
    batched = once(lambda: ours.update(evaluate_models(models, evaluation_data)))
    for key, value in theirs.items():
        assert torch.allclose(ours[key][0].float(), torch.as_tensor(value), atol=2e-3), key
    faster(f"{3 * ROWS} questions, equal scores", batched, baseline, target=3)


if __name__ == "__main__":
    main()
