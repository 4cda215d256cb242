"""What the vocabulary makes of names."""

import pytest

from store.importing.vocabulary.metrics import family_of
from store.importing.vocabulary.names import possible_roles, reference_role


@pytest.mark.parametrize(
    ("role", "names"),
    [
        (
            "retrain",
            "<b>RETRAIN</b>|Re-trained|retain95|Oracle (w/o class 3)|retrain_seed2|Golden standard|From scratch",
        ),
        ("original", "Original Model|no_unlearning|Pre-trained|Before Unlearning|w/o unlearning|Original (Llama 2)"),
        (
            None,
            "Retrain-free|Oracle Matching|GA + Retain|Finetune (retain)|Retrain (ours)|Fine-tune|Last-layer retrain",
        ),
    ],
)
def test_sure_names(role, names):
    for name in names.split("|"):
        assert (name, reference_role(name)) == (name, role)
        assert role or not possible_roles(name)


@pytest.mark.parametrize(
    ("direction", "names"),
    [
        ("retrain", "Truth Ratio Forget|MIA|Min-K% AUC|forget_loss|f1_macro.forget"),
        ("higher", "retain_Truth_Ratio|mmlu/acc|ROUGE Real Authors|1 - wmdp_bio|speedup"),
        ("lower", "WMDP-Cyber|Average gap|RTE|test_loss|unlearn_time"),
        ("unknown", "MMLU drop|Δ forget acc|relearn time|wmdp_bio/acc_stderr|gap|score"),
    ],
)
def test_directions(direction, names):
    assert {name: family_of(name).direction for name in names.split("|")} == dict.fromkeys(names.split("|"), direction)
