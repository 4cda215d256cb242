import csv
import io

from tests.helpers import add_results, cli_json, result, run_cli


def test_a_fresh_machine_has_the_four_leaderboards():
    assert [each["id"] for each in cli_json("benchmarks")] == [
        "cifar10-df",
        "tiny-imagenet-10",
        "clip-aggregate",
        "muse",
    ]


def test_rank_gives_rows_in_table_order(store):
    rows = cli_json("rank clip-aggregate --metric avg_score --filter 'backbone=rn101 avg_score>80'")
    assert [(row["rank"], row["method"]) for row in rows] == [(1, "ICED"), (2, "CLIP-LIP"), (3, "TIFS")]
    assert {"benchmark", "group", "rank", "method", "role", "source", "config", "metrics", "flags"} <= rows[0].keys()


def test_the_table_says_what_the_source_states_and_what_it_lacks(store):
    table = run_cli("rank tiny-imagenet-10").stdout
    assert "the source states higher is better" in table and "utility not reported" in table
    assert table.index("DELETE") < table.index("Original Model")


def test_output_is_utf_8_whatever_the_locale(store):
    assert "↓" in run_cli("rank muse", env={"PYTHONIOENCODING": "ascii"}).stdout


def test_names_stay_text(store):
    add_results(store, [result("[red]x\x1b[2J", klom=1), result("=1+1", klom=2)])
    assert "[red]x\\x1b[2J" in run_cli("rank mine").stdout
    cells = [cell for row in csv.reader(io.StringIO(run_cli("rank mine --format csv").stdout)) for cell in row]
    assert "'=1+1" in cells
