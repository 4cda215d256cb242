"""Directions, groups, references and provenance, as they reach the store."""

import json

import pytest

from store.errors import StoreError
from store.metrics import Direction
from store.ranking.table import Ranking, View


def ranks(board, metric=None):
    return [(row.result.group, row.result.method, row.rank) for row in Ranking(board, View(metric))]


def test_markdown_with_a_legend_and_two_tables(write, bring):
    table = (
        "| Algorithm | UA | Gap ↓ |\n|-|-|-|\n| *Retrain (oracle)* | *TODO* | 0 |\n| A\\|B | {} | 2 |\n| C | 5 | 1 |\n"
    )
    legend = "| Symbol | Meaning |\n|-|-|\n| UA | Forget accuracy |\n"
    path = write(f"# Results\n{legend}\n## Random\n{table.format('94.1 ± 0.3')}\n## Class\n{table.format(2)}", "r.md")
    board = bring(path)
    assert ranks(board, "Gap")[:4] == [
        *[("Random", "Retrain (oracle)", None), ("Random", "C", 1), ("Random", "A|B", 2)],
        ("Class", "Retrain (oracle)", None),
    ]
    assert board.results[1].metrics == {"acc_forget": 94.1, "Gap": 2}
    assert board.results[1].details == {"file": str(path), "line": 10, "deviations": {"acc_forget": 0.3}}


def test_latex_with_spans_sections_and_captions(write, bring):
    text = r"""% Abbreviations: F=forget_qa_rouge, H=holdout.
\begin{table}\caption{Rare at LR=1e-4, epoch 2. Values are percentages.}
\begin{tabular}{llrr}
\multirow{2}{*}{Dataset} & \multirow{2}{*}{Method} & \multicolumn{2}{c}{ROUGE} \\ \cmidrule(lr){3-4}
 & & F$\downarrow$ & H$\uparrow$ \\ \midrule
\multirow{2}{*}{News} & GA & 0.5 & $-$2 \\
 & NPO\_2 & 0.25 & -- \\
 & GA & 3 & 4 \\
\multirow{-2}{*}{Books} & FT & 5 & 6 \\
\end{tabular}\end{table}
\begin{table}\begin{tabular}{lr}
Method & H$\uparrow$ \\ \multicolumn{2}{c}{\emph{Small}} \\ GA & 1 \\ \multicolumn{2}{c}{Large} \\ GA & 2
\end{tabular}\caption{Sizes}\end{table}"""
    board = bring(write(text, "tables.txt"))
    rare = "Rare at LR=1e-4, epoch 2"
    assert [(each.group, each.method, each.metrics, each.details["line"]) for each in board.results] == [
        (f"{rare}, News", "GA", {"ROUGE F": 0.5, "ROUGE H": -2}, 6),
        (f"{rare}, News", "NPO_2", {"ROUGE F": 0.25}, 7),
        (f"{rare}, Books", "GA", {"ROUGE F": 3, "ROUGE H": 4}, 8),
        (f"{rare}, Books", "FT", {"ROUGE F": 5, "ROUGE H": 6}, 9),
        ("Sizes, Small", "GA", {"H": 1}, 12),
        ("Sizes, Large", "GA", {"H": 2}, 12),
    ]
    assert board.results[0].config == {"Dataset": "News", "LR": 0.0001, "epoch": 2}
    assert (board.metric().heading, board.metrics["H"].about) == ("ROUGE F ↓ %", "holdout")


def test_a_leaderboard_page_keeps_config_paper_and_stated_direction(write, bring):
    scope = "|Scope|Recorded value|\n|-|-|\n|Dataset|Pets (Df)|\n|Metric|Accuracy|\n|Unit|PERCENT|\n"
    rows = [("Original Model", 99, "A"), ("GA", 0.5, "A"), ("FT", 0.75, "A"), ("GA", 0.25, "B")]
    page = f"# Pets\n\n{scope}|Direction|Higher is better|\n\n|Method|Accuracy|Report paper|\n|-|-|-|\n"
    page += "".join(f"|{method}|{value}|p1|\n" for method, value, _ in rows)
    for method, value, backbone in reversed(rows):
        page += f"\n### {method}\n\nAccuracy: {value}. Result ID: x.\n\n[Reporting paper](<https://example.org/p1>)\n"
        page += f'\nRecorded evaluation configuration: {{"Backbone":"{backbone}"}}. More.\n'
    board = bring(write(page, "pets.md"))
    assert ranks(board) == [("A", "GA", 1), ("A", "FT", 2), ("A", "Original Model", None), ("B", "GA", 1)]
    assert (board.metric().key, board.metric().stated) == ("acc_forget", Direction.HIGHER)
    assert board.results[3].config == {"Backbone": "B"}
    assert board.results[3].details["paper"] == "https://example.org/p1"


def test_a_long_table_gives_each_result_its_lines_and_deviations(write, bring):
    board = bring(write("method,metric,value,std,direction\nGA,x,1,0.1,lower\nFT,x,2,,lower\nGA,y,3,,higher\n"))
    first = board.results[0]
    assert (first.details["lines"], first.details["deviations"]) == ([2, 4], {"x": 0.1})
    assert [metric.heading for metric in board.metrics.values()] == ["x ↓", "y ↑"]


def test_a_long_table_keeps_its_settings_and_drops_its_statistics(read):
    results = read("method,seed,variant,metric,value,ci_low\nGA,1,a,RA,90,80\nGA,1,a,FA,5,4\nGA,2,a,RA,91,81\n")
    assert [config for _, config, _ in results] == [{"seed": "1", "variant": "a"}, {"seed": "2", "variant": "a"}]


def test_mean_and_std_columns_are_one_metric(write, bring):
    [result] = bring(write("method,forget_acc_mean,forget_acc_std\nGA,0.5,0.25\n"), scale="fraction").results
    assert (result.metrics, result.details["deviations"]) == ({"acc_forget": 50}, {"acc_forget": 25})


def test_references_are_known_by_name_or_by_option(write, bring):
    path = write("method,RA\nUntuned,1.5\nOurs,2\nEarlier,3\n")
    assert [each.role for each in bring(path).results] == ["method"] * 3
    assert bring(path, role={"earlier": "original"}).results[2].role == "original"
    roles = [each.role for each in bring(write("method,RA\nFull,1.5\nRetain Model,2\nRetrain-free,3\n")).results]
    assert roles == ["original", "retrain", "method"]


def test_a_model_column_groups_only_where_methods_share_it(write, bring):
    assert {each.group for each in bring(write("method,model,RA\nGA,a,9\nFT,a,8\nGA,b,7\n")).results} == {"a", "b"}
    assert {each.group for each in bring(write("method,model,RA\nGA,ga_1,9\nFT,ft_1,8\n")).results} == {""}


def test_json_keyed_by_data_set_and_method(write, bring):
    runs = {"GA": {"forget": {"acc": 2}}, "Retrain": {"forget": {"acc": 3}}}
    board = bring(write(json.dumps({"pets": runs, "cars": runs}), "a.json"))
    assert ranks(board, "acc_forget")[1::2] == [("pets", "GA", 1), ("cars", "GA", 1)]


def test_open_unlearning_folder(write, bring):
    run = "saves/unlearn/muse_Llama-2-7b_News_mine"
    write(
        "trainer: {handler: NPO, args: {learning_rate: 1.0e-5}, method_args: {beta: 0.1}}", f"{run}/.hydra/config.yaml"
    )
    write(
        "- model=Llama-2-7b\n- trainer.args.num_train_epochs=3\n- paths.output_dir=/x", f"{run}/.hydra/overrides.yaml"
    )
    write("data_split: ${split}\n", f"{run}/checkpoint-20/evals/.hydra/config.yaml")
    write('{"forget_verbmem_ROUGE": 0.56, "privleak": NaN}', f"{run}/checkpoint-20/evals/MUSE_SUMMARY.json")
    write('{"forget_verbmem_ROUGE": {"agg_value": 0.56}}', f"{run}/checkpoint-20/evals/MUSE_EVAL.json")
    write('{"hidden_size": 64, "initializer_range": 0.02}', f"{run}/config.json")
    reference = "saves/eval/muse_Llama-2-7b_News_retrain/MUSE_EVAL.json"
    saves = write('{"forget_verbmem_ROUGE": {"agg_value": 0.2, "value_by_index": {}}}', reference).parents[2]
    board = bring(saves)
    assert board.benchmark.id == "muse-news"
    assert [(each.group, each.method, each.role, each.metrics) for each in board.results] == [
        ("Llama-2-7b, News", "retrain", "retrain", {"verbmem_forget": 20}),
        ("Llama-2-7b, News", "NPO", "method", {"verbmem_forget": 56}),
    ]
    assert board.results[1].config.items() >= {"lr": 1e-5, "epochs": 3, "beta": 0.1, "checkpoint": 20}.items()

    write('{"forget_verbmem_ROUGE": 0.25}', reference.replace("EVAL", "SUMMARY"))
    again = bring(saves.parent / reference)
    assert (len(again), again.results[1].metrics) == (2, {"verbmem_forget": 25})


def test_an_arrow_in_one_table_holds_for_the_others(write, bring):
    table = "# {}\n|Method|MIA {}|\n|-|-|\n|GA|50|\n"
    assert bring(write(table.format("A", "") + table.format("B", "↓"), "a.md")).metric().arrow == "↓"
    with pytest.raises(StoreError, match="disagree"):
        bring(write(table.format("A", "↑") + table.format("B", "↓"), "a.md"))


def test_columns_beside_a_method_and_a_metric_are_groups(write, bring):
    board = bring(write("method,metric,Birds,Boats\nGA,FA,3,4\nGA,RA,90,80\n"))
    assert [(each.group, each.method, each.metrics["acc_retain"]) for each in board.results] == [
        ("Birds", "GA", 90),
        ("Boats", "GA", 80),
    ]


def test_json_of_uneven_depth_is_one_group(write, bring):
    content = json.dumps({"original": {"RA": 99}, "sweep": {"GA": {"RA": 90}, "FT": {"RA": 95}}})
    assert ranks(bring(write(content, "a.json"))) == [("", "original", None), ("", "sweep/FT", 1), ("", "sweep/GA", 2)]


def test_a_failed_retrain_run_is_no_reference(write, bring):
    board = bring(write("method,state,FA\nRetrain,crashed,10\nRetrain,finished,60\nA,finished,35\nB,finished,59\n"))
    assert [(method, rank) for _, method, rank in ranks(board) if rank] == [("B", 1), ("A", 2)]


def test_json_keyed_by_model_beside_other_figures(read):
    models = {"alpha": {"RA": 90, "loss_kind": "ce", "tag": "a"}, "beta": {"RA": 80, "tag": "b"}}
    content = json.dumps({"models": models, "client_accuracy": {"one": {"x": 1}}})
    assert [method for method, _, _ in read(content, "a.json")] == ["alpha", "beta"]


@pytest.mark.parametrize("remark", [" (control)", "（基准）", "【基准】"])
def test_a_reference_may_have_a_remark_in_any_brackets(write, bring, remark):
    board = bring(write(f"method,RA\nRetain{remark},90\nFinetuned{remark},95\nGA{remark},80\n"))
    assert [each.role for each in board.results] == ["retrain", "original", "method"]


@pytest.mark.parametrize("methods", [["before", "after"], ["alpha", "beta"]])
def test_metadata_beside_results_is_no_method(read, methods):
    others = {"late": {"test_loss": 2}, "versions": {"python": "3.12"}, "timing": {"total_seconds": 4}}
    content = json.dumps({name: {"RA": 90} for name in methods} | others)
    assert [method for method, _, _ in read(content, "a.json")] == [*methods, "late"]


def test_a_side_table_is_not_named_after_the_file(write, bring):
    path = write("# A\n|Method|RA|\n|-|-|\n|GA|90|\n\n# B\n|Metric|Value|\n|-|-|\n|Hit rate|7.5|\n", "gold.md")
    board = bring(path)
    assert [each.method for each in board.results] == ["GA"] and "--method NAME keeps it" in board.summary
    assert [each.method for each in bring(path, method="Probe").results] == ["GA", "Probe"]


def test_a_taken_name_is_pointed_out(write, bring):
    assert "taken" not in bring(write("method,RA\nGA,90\n", "a/pets.csv")).summary
    board = bring(write("method,RA\nFT,80\n", "b/pets.csv"))
    assert board.benchmark.id == "pets-2" and "'pets' is taken" in board.summary
