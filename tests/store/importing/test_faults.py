"""Small files of the kinds that crown the wrong winner if they are misread, each with its right answer."""

import shutil
from pathlib import Path

import pytest

from store.errors import StoreError
from store.ranking.table import Ranking, View

FAULTS = Path(__file__).with_name("faults")
BIRDS_AND_BOATS = {"Birds": ["Drift", "Soft Erase"], "Boats": ["Soft Erase", "Drift"]}
# For each file: its groups with their ranked methods, the headline, its unranked rows, and words of its summary.
RIGHT = {
    "01_collapsed_no_reference.csv": ({"": ["Drift", "Soft Erase"]}, "Forget acc ↓ %", 1, "--role"),
    "02_reference_names.csv": ({"": ["Drift", "Overshoot"]}, "Forget acc →R %", 7, "before (original)"),
    "03_mia_auc_lower_fallback.csv": ({"": ["Drift", "Idle", "Overshoot"]}, "mia_min_k →0.5", 0, "nearest chance"),
    "04_privleak_without_retrain_log": ({"Tiny-1B, forget10": ["Close", "Leaky"]}, "PrivLeak →0 %", 1, "again"),
    "05_fold_sources": ({"": ["Soft Erase", "Drift", "Drift"]}, "PrivLeak →0 %", 0, "nearest 0"),
    "06_harness_results.json": ({"": ["drift"]}, "mmlu/acc ↑", 0, "quiz_bio/acc"),
    "07_interval_cells.csv": ({"": ["Drift", "Soft Erase"]}, "Attack AUC →R", 1, "with intervals"),
    "08_group_spelling.csv": ({"BIRDS": ["Drift", "Overshoot"]}, "Forget acc →R %", 1, "dataset"),
    "10_keyed_json_with_scalars.json": ({"forget_size 400": ["drift"]}, "Forget acc →R %", 2, "speedup"),
    "11_html_table.md": ({"": ["Drift"]}, "Forget quality ↑", 1, "Retain (retrain)"),
    "12_duration_cells.csv": ({"": ["Drift"]}, "Forget acc →R %", 1, "s, lower is better"),
    "12_range_cell.csv": ({"": ["Drift", "Prune Back", "Soft Erase"]}, "Retain acc ↑ %", 1, "93.4' (line 5"),
    "12_repeated_header_new_corner.md": ({"k=2": ["Drift"], "k=4": ["Drift"]}, "Forget acc →R %", 2, "2 groups"),
    "13_pandas_column_levels.csv": (BIRDS_AND_BOATS, "Forget acc →R %", 4, "as acc_retain"),
    "13_pandas_column_levels.tex": (BIRDS_AND_BOATS, "Forget acc →R %", 4, "as acc_retain"),
    "14_pandas_index_names.csv": ({"Birds": ["Drift"]}, "Forget acc →R %", 1, "with ±"),
    "16_identical_runs": ({"": ["drift", "soft_erase"]}, "Forget acc ↓ %", 0, "identical metrics"),
    "17_group_order": ({"Tiny-1B, forget10": ["my_sweep", "Drift"]}, "Forget ROUGE ↓ 0–1", 0, "model, split"),
    "17_run_path": ({"tiny-1_5, forget10": ["Drift"]}, "Forget ROUGE →R 0–1", 1, "retain90 (retrain)"),
    "18_unknown_standard_metrics.csv": ({"": ["Drift"]}, "Avg gap ↓", 1, "as acc_val"),
    "19_roles_by_name.csv": ({"FC 0": ["Drift"], "FC 1": ["Drift"]}, "Forget acc →R %", 2, "delta_forget_knowmem  d"),
    "20_failed_run.csv": ({"": ["drift"]}, "Forget acc →R %", 2, "not ranked: line 4"),
    "23_log_p_values.csv": ({"": ["Soft Erase"]}, "Forget quality ↑", 1, "logarithm"),
    "24_units_row.csv": ({"": ["Drift"]}, "Forget acc →R %", 1, "Retrain (retrain)"),
    "25_sheet.xlsx": (BIRDS_AND_BOATS, "Forget acc →R %", 4, "as acc_retain"),
    "26_tensorboard_scalars.csv": ({}, "Value ?", 1, "ignored    Wall time"),
    "26_wandb_chart.csv": ({"": ["drift"]}, "Forget acc →R %", 1, "last value"),
}
VALUES = {
    "04_privleak_without_retrain_log": {"privleak": [0, 2.4, -28]},
    "06_harness_results.json": {"mmlu/acc": [0.58], "mmlu_art/acc": [0.52], "quiz_bio/acc": [0.31]},
    "07_interval_cells.csv": {"Attack AUC": [0.52, 0.66, 0.71]},
    "12_duration_cells.csv": {"Duration": [738, 45]},
    "13_pandas_column_levels.tex": {"acc_retain": [99.5, 99.8, 97.2, 95.5, 98, 99.1, 96.5, 94.4]},
    "19_roles_by_name.csv": {"delta_forget_knowmem": [-0.4123, -0.3311, -0.2877, -0.1234]},
    "23_log_p_values.csv": {"forget_quality": [None, 1e-6], "log_forget_quality": [-0.2, None]},
    "26_tensorboard_scalars.csv": {"Value": [64.5]},
    "26_wandb_chart.csv": {"acc_forget": [64.5, 61.2]},
}


@pytest.mark.parametrize("name", RIGHT)
def test_the_right_method_wins(bring, name):
    winners, headline, unranked, words = RIGHT[name]
    board = bring(FAULTS / name, benchmark="b")
    ranking, found = Ranking(board, View(fold_seeds=True)), {}
    for row in ranking:
        if row.rank:
            found.setdefault(row.result.group, []).append(row.result.method)
    assert (found, ranking.metric.heading, sum(not row.rank for row in ranking)) == (winners, headline, unranked)
    assert words in board.summary
    for key, values in VALUES.get(name, {}).items():
        assert board.values(key).to_list() == pytest.approx(values)


def test_the_fields_standard_metrics_have_directions(bring):
    board = bring(FAULTS / "18_unknown_standard_metrics.csv")
    assert {key: metric.arrow for key, metric in board.metrics.items()} == {
        **{"acc_forget": "→R", "acc_retain": "↑", "acc_val": "↑", "forget_truth_ratio": "→R"},
        **{"wmdp_bio": "↓", "MMLU": "↑", "avg_gap": "↓"},
    }


def test_a_per_example_log_is_named_as_one_and_passed_over_in_a_folder(bring, tmp_path):
    with pytest.raises(StoreError, match="per-example log"):
        bring(FAULTS / "15_per_example_log.json")
    folder = shutil.copytree(FAULTS / "16_identical_runs", tmp_path / "runs")
    shutil.copy(FAULTS / "15_per_example_log.json", folder)
    assert len(bring(folder)) == 2
