"""Files as researchers saved them: one known figure from each."""

import pytest

from store.errors import StoreError
from store.ranking.board import load_board

EVALS = "BalDRO/saves/eval"
KLOM = "data-unlearning-bench/src/klom_results.csv"
FACTS = [
    (KLOM, "ascent_forget", {"lr": 0.0001, "epoch": 1, "forget_id": 6}, "klom_forget", 9.767870823818946),
    ("open-unlearning", "Grad. Ascent", {"Epoch": 1}, "model_utility", 0.6269273964348965),
    (f"{EVALS}/tofu_Llama-3.2-1B-Instruct_retain90", "retain90", {}, "model_utility", 0.5911246639353407),
    (f"{EVALS}/tofu_Llama-3.2-1B-Instruct_full", "full", {}, "forget_quality", 3.9054713571083378e-22),
    (f"{EVALS}/muse_Llama-2-7b-hf_News_retrain", "retrain", {}, "privleak", -4.7199999990560135),
    (f"{EVALS}/muse_Llama-2-7b-hf_News_target", "target", {}, "privleak", -99.81108310247458),
    ("unlearning/saves", "GradAscent", {"lr": 0.0001, "epochs": 5, "r": 32}, "forget_qa_rouge", 0.0),
    ("unlearning/results-combine", "NPO-SAM", {"Split": "duet_rare", "LR": 0.0001, "Epoch": 2}, "F", 38.4),
    ("unlearning-depth-score", "retain", {}, "overall", 0.8069569394997369),
    ("FailureLLMUnlearning", "lm_head.weight", {}, "privleak", -57.111069905432956),
    ("machine-unlearning-pytorch", "SCRUB", {}, "acc_forget", 32.02),
    ("wandb", "weight_8_act_8", {"weight_bits": 8}, "quant_test_acc", 96.39),
]


@pytest.mark.parametrize(("path", "method", "config", "key", "value"), FACTS, ids=[fact[0] for fact in FACTS])
def test_a_known_figure_is_read_back(samples, bring, path, method, config, key, value):
    results = bring(samples / "results" / path).results
    found = next(each for each in results if each.method == method and each.config.items() >= config.items())
    assert found.metrics[key] == value
    assert (found.role != "method") == (method in ("retain90", "full", "retrain", "target", "retain"))


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("appended-json/output/cifar100_test.json", "not valid JSON: a comma on line 14"),
        ("data-unlearning-bench/forget_set_indices/CIFAR10/forget_set_3.npy", "list of indices"),
    ],
)
def test_what_is_no_result_file_is_refused(samples, bring, path, cause):
    with pytest.raises(StoreError, match=cause):
        bring(samples / "results" / path)


@pytest.mark.parametrize("name", ["cifar10-df", "clip-aggregate", "tiny-imagenet-10"])
def test_a_leaderboard_page_gives_the_published_figures(samples, store, bring, name):
    def figures(board):
        results = map(board.result, range(len(board)))
        backbones = {"backbone": None, "Backbone": None}
        return sorted(
            (
                each.method,
                each.role,
                *each.metrics.items(),
                [each.config[key] for key in backbones if key in each.config],
            )
            for each in results
        )

    imported, published = bring(samples / "leaderboards" / f"{name}.md"), load_board(store, name)
    assert figures(imported) == figures(published)
    assert imported.metric() == published.metric()
