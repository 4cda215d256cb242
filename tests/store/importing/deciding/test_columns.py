"""What each column is for, and what its cells are worth."""

import pytest

from store.errors import StoreError
from store.importing.options import Question
from store.ranking.table import Ranking, View

CLEAN = "method,lr,acc_forget,acc_retain\nGA,0.01,3.5,91.25\nNPO,0.001,12,97.5\n"


@pytest.mark.parametrize(
    ("content", "topic", "values"),
    [
        ("method,UA\nGA,97.5\n", ("column", "UA"), {"acc_forget": 97.5, "100-acc_forget": 2.5}),
        ("method,verbmem_f\nGA,0.56\n", ("scale", ""), {"fraction": 56, "percent": 0.56}),
        ("method;steps taken ↓\nGA;1,234\n", ("decimal", ""), {"comma": 1.234, "point": 1234}),
    ],
)
def test_what_is_ambiguous_is_asked(read, content, topic, values):
    with pytest.raises(Question) as asked:
        read(content)
    assert asked.value.topic == topic and set(asked.value.choices) == set(values)
    for answer, value in values.items():
        assert list(read(content, **{topic[0]: {topic[1]: answer}})[0][2].values()) == [value]


def test_the_table_settles_what_one_column_leaves_open(read):
    assert read("method,FA,RA\nGA,0.5,90\n")[0][2] == {"acc_forget": 0.5, "acc_retain": 90}
    assert read('method,time (s),RA\nGA,"1,234",90.5\n')[0][2]["seconds"] == 1234
    assert read("method;time (s);RA\nGA;1,234;90,5\n")[0][2]["seconds"] == 1.234


def test_a_scale_for_the_whole_file_spares_columns_that_are_plainly_percent(read):
    [(_, _, metrics)] = read("method,verbmem_f,RA,privleak\nGA,0.5,90,-0.4\n", scale="fraction")
    assert metrics == {"verbmem_forget": 50, "acc_retain": 90, "privleak": -0.4}


def test_missing_is_absent_and_never_zero(read):
    marks = ["", "-", "—", "N/A", "nan", "inf", "TODO", "1e999"]
    results = read("method,RA,FA\n" + "".join(f"m{at},90,{mark}\n" for at, mark in enumerate([*marks, "0"])))
    assert [metrics.get("acc_forget") for _, _, metrics in results] == [None] * len(marks) + [0]


def test_settings_are_not_metrics(read):
    header = "Index,Method,learningRate,WD,batch_size,kl_weight,tag,classes,score"
    [(_, config, metrics)] = read(f'{header}\n0,GA,1e-4,0.01,64.0,0.5,007,"0,1,2",0.25\n')
    assert metrics == {"score": 0.25}
    assert list(config.values()) == ["0.0001", "0.01", "64", "0.5", "007", "0,1,2"]


def test_options_correct_a_column(read):
    results = read(CLEAN, column={"LR": "metric", "acc_forget": "config", "acc_retain": "acc_val"})
    assert results[0] == ("GA", {"acc_forget": "3.5"}, {"lr": 0.01, "acc_val": 91.25})
    with pytest.raises(StoreError, match="'speed', which is not there"):
        read(CLEAN, column={"speed": "metric"})


def test_two_columns_of_one_known_metric_both_stay(read):
    assert read("method,test_acc,val_acc\nGA,80,81\n")[0][2] == {"test_acc": 80, "acc_val": 81}


def test_tuples_become_a_metric_each(read):
    assert read('name,tru\nGA,"(0.2, 0.25)"\n')[0][2] == {"tru.1": 0.2, "tru.2": 0.25}


def test_wandb_config_and_metrics_are_told_apart_by_their_order(read):
    content = "Name,State,Notes,Created,Runtime,mix,zeta,drift,gain\nrun-1,finished,-,2026-01-01,45,0.37,3,7,0.5"
    assert read(content) == [("run-1", {"mix": "0.37", "zeta": "3"}, {"drift": 7, "gain": 0.5})]


def test_names_that_look_like_patterns_stay_names(read):
    assert read("method,^a.*$,*\nGA,1.5,2.5\n")[0][2] == {"^a.*$": 1.5, "*": 2.5}


@pytest.mark.parametrize(
    ("content", "missing", "note"),
    [
        (CLEAN.replace("97.5", "9o.5"), [False, True], "'9o.5' (line 3, column 'acc_retain') is not a number"),
        (CLEAN.replace("GA", '"G\nA"').replace("97.5", "x"), [False, True], "(line 4, "),
        (CLEAN.replace("91.25", "91%").replace("97.5", "0.975"), [False, True], "not in the column's unit"),
        ("method,metric,value\nGA,FA,3\nGA,RA,x\nFT,RA,4\n", [True, False], "(line 3, column 'RA')"),
        ("method,RA\nGA,<1\nFT,4\nRL,1-2\n", [True, False, True], "line 4"),
    ],
)
def test_an_odd_cell_is_missing_and_its_line_is_named(write, bring, content, missing, note):
    board = bring(write(content))
    assert board.values("acc_retain").is_null().to_list() == missing and note in board.summary


def test_times_in_several_units_become_seconds(read):
    results = read("method,Duration\na,1h 02m\nb,1.5 min\nc,45s\nd,0:01:30\ne,250ms\n")
    assert [metrics["Duration"] for _, _, metrics in results] == [3720, 90, 45, 90, 0.25]


def test_an_interval_follows_its_value_to_another_scale(write, bring):
    path = write('method,UA\nGA,"0.72 (0.60–0.82)"\n')
    [result] = bring(path, scale="fraction", column={"UA": "100-acc_forget"}).results
    assert (result.metrics, result.details["intervals"]) == ({"acc_forget": 28}, {"acc_forget": [18, 40]})


def test_a_metric_is_never_config_in_silence(write, bring):
    rows = "".join(f"m{at},0.{at}137,{at}.519,{at % 2},{at}/9,90\n" for at in range(4))
    board = bring(write(f"method,noise_sensitivity,weight_distance,hits,attack acc,RA\n{rows}"))
    assert set(board.metrics) == {"noise_sensitivity", "weight_distance", "acc_retain"}
    assert list(board.results[0].config) == ["hits"]
    assert "--column hits=metric" in board.summary and "'0/9' (line 2" in board.summary


@pytest.mark.parametrize(
    ("content", "heading", "value"),
    [
        ("method,relative cost\nGA,2.5\nFT,1\n", "relative cost ↓", 2.5),
        ("method,cost\nGA,2.5x\nFT,1x\n", "cost ↓ ×", 2.5),
        ("method,cost\nGA,1.25\nRetrain,1\n", "Cost ↓ %", 125),
        ("method,cost (%)\nGA,2.5\nFT,1\n", "Cost ↓ %", 2.5),
    ],
)
def test_a_cost_is_a_percentage_only_of_retraining(write, bring, content, heading, value):
    board = bring(write(content))
    assert (board.metric().heading, board.values(board.metric().key)[0]) == (heading, value)


def test_time_is_the_headline_only_when_it_is_alone(write, bring):
    assert bring(write("method,Time (s)\nFT,2\n", "a.csv"), benchmark="b").metric().key == "seconds"
    assert bring(write("method,runtime,leak\nGA,3,0.2\n", "b.csv"), benchmark="b").metric().key == "leak"
    assert bring(write("method,Time (s),RA,wmdp_bio\nGA,3,90,30\n")).metric().key == "wmdp_bio"


def test_a_reference_shows_that_accuracies_are_fractions(read):
    assert read("method,FA,RA\nRetrain,0.005,0.9\n")[0][2] == {"acc_forget": 0.5, "acc_retain": 90}


def test_a_loss_is_a_poorer_headline_than_a_score(write, bring):
    assert bring(write("method,forget_loss,wmdp_bio\nGA,180.5,30\n")).metric().key == "wmdp_bio"


def test_comparisons_and_lists_of_settings_are_no_results(read):
    page = "|Metric|GA|FT|Gain|\n|-|-|-|-|\n|RA|90|95|5|\n\n|Parameter|Value|\n|-|-|\n|qubits|4|\n"
    assert [method for method, _, _ in read(page, "a.md")] == ["GA", "FT"]


def test_a_gap_with_a_sign_is_best_at_zero(write, bring):
    assert bring(write("method,Avg. Gap\nGA,-9.5\nFT,0.25\n")).metric().arrow == "→0"


@pytest.mark.parametrize(("heading", "best"), [("Acc_R ↓", "A"), ("KnowMem Df ↑", "B")])
def test_an_opposite_arrow_shows_another_metric(write, bring, heading, best):
    board = bring(write(f"method,{heading}\nA,5\nB,80\n"))
    assert board.metric().heading == heading
    assert [row.result.method for row in Ranking(board, View()) if row.rank == 1] == [best]


def test_the_use_metric_undoes_a_guess(write, bring):
    path = write("method,Acc_R\nA,5\n")
    assert list(bring(path).metrics) == ["acc_retain"]
    board = bring(path, column={"Acc_R": "metric"})
    assert (list(board.metrics), board.changes) == (["Acc_R"], ["replaced"])


def test_a_method_may_have_a_word_of_change_in_its_name(read):
    methods = ["GA", "Grad Ascent", "GradDiff", "Grad Diff", "GA+GradDiff", "DeltaGrad", "δ-Unlearning"]
    columns = [*methods, "Δ", "Rel. gain (%)", "Diff (GA)", "Change vs last year"]
    results = read(f"Metric,{','.join(columns)}\nRA{',90' * len(columns)}\n")
    assert [method for method, _, _ in results] == methods


@pytest.mark.parametrize(
    ("header", "headline"),
    [
        ("mia_rate,forget_user_accuracy", "forget_user_accuracy"),
        ("size x,Attacker AUC [95% CI]", "Attacker AUC [95% CI]"),
    ],
)
def test_the_headline_ranks_if_a_forgetting_metric_does(write, bring, header, headline):
    board = bring(write(f"method,{header}\nA,0.613,0.93\nB,0.724,0.55\n"))
    assert board.metric().key == headline and "--direction" not in board.summary
    assert [row.result.method for row in Ranking(board, View()) if row.rank == 1] == ["B"]


@pytest.mark.parametrize("heading", ["Final Acc.", "MIA"])
def test_a_table_that_cannot_be_ranked_names_the_remedy(write, bring, heading):
    path = write(f"method,{heading},Time (s)\nA,31.5,3\nB,24.5,4\n")
    assert "Add --direction" in bring(path).summary
    assert "Add --direction" not in bring(path, direction={heading: "lower"}).summary


def test_percentage_points_are_numbers(read):
    assert [metrics for _, _, metrics in read("method,Δ\nA,-1.25 pp\nB,+3.5pp\n")] == [{"Δ": -1.25}, {"Δ": 3.5}]


@pytest.mark.parametrize(("heading", "value", "arrow"), [("gap", 2.5, "↓"), ("gap", -2.5, "→0"), ("RA gap", 2.5, "?")])
def test_a_plain_gap_is_best_when_small(write, bring, heading, value, arrow):
    assert bring(write(f"method,{heading}\nA,{value}\n")).metric().arrow == arrow
