"""Tables as people save them give the clean table's results, or a message that names the cause."""

import io
import json
import re

import polars as pl
import pytest

from store.errors import StoreError
from store.importing.options import Question

CLEAN = "method,lr,acc_forget,acc_retain\nGA,0.01,3.5,91.25\nNPO,0.001,12,97.5\n"
EXPECTED = [
    ("GA", {"lr": "0.01"}, {"acc_forget": 3.5, "acc_retain": 91.25}),
    ("NPO", {"lr": "0.001"}, {"acc_forget": 12, "acc_retain": 97.5}),
]
RECORDS = [{"method": method, "lr": float(config["lr"]), **metrics} for method, config, metrics in EXPECTED]
HEADER, FIRST, SECOND = CLEAN.splitlines()


def parquet(frame):
    frame.write_parquet(file := io.BytesIO())
    return file.getvalue()


ALIKE = {
    "clean.csv": CLEAN,
    "tabs.tsv": CLEAN.replace(",", "\t"),
    "decimal commas.csv": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas.csv": re.sub(r"(\d+)\.(\d+)", r'"\1,\2"', CLEAN),
    "windows.csv": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "spelling.csv": CLEAN.replace(HEADER, "METHOD,lr,Forget Accuracy (%),Acc. (D_r) ↑"),
    "spaces.csv": CLEAN.replace(",", " ,\xa0 "),
    "spaces before quotes.csv": CLEAN.replace("GA,0.01", '"GA", "0.01"'),
    "empty rows.csv": CLEAN.replace("\n", "\n\n,,,\n"),
    "title.csv": "Results, week 3\nExported on,2026-01-01,,\n\n" + CLEAN + "\nSource: our runs,,,\n",
    "separator line.csv": "sep=;\n" + CLEAN.replace(",", ";"),
    "comments.csv": f"# made by a script\n{HEADER}\n{FIRST}\n# rerun\n{SECOND}",
    "appended.csv": f"{HEADER}\n{FIRST}\n{HEADER}\n{SECOND}\n",
    "trailing commas.csv": f"{HEADER}\n{FIRST},\n{SECOND},\n",
    "total.csv": CLEAN + "Average,,7.75,94.375\n",
    "index.csv": f",{HEADER}\n0,{FIRST}\n1,{SECOND}\n",
    "percent signs.csv": CLEAN.replace("91.25", "91.25%").replace("97.5", "97.5 %").replace("0.001", "1E-3"),
    "long.csv": "method,lr,metric,value\nGA,.01,FA,3.5\nNPO,.001,FA,12\nGA,.01,RA,91.25\nNPO,.001,RA,97.5\n",
    "long by split.csv": "method,lr,split,metric,value\nGA,.01,forget,acc,3.5\nGA,.01,retain,acc,91.25\n"
    "NPO,.001,forget,acc,12\nNPO,.001,retain,acc,97.5\n",
    "transposed.csv": ",GA,NPO\nlr,0.01,0.001\nacc_forget,3.5,12\nacc_retain,91.25,97.5\n",
    "list.json": json.dumps(RECORDS),
    "wrapped.json": json.dumps({"runs": RECORDS, "count": 2}),
    "lines.json": "\n\n".join(map(json.dumps, RECORDS)),
    "keyed.json": json.dumps({method: config | metrics for method, config, metrics in EXPECTED}),
    "nested.jsonl": "\n".join(json.dumps({"method": m, "config": c, "metrics": v}) for m, c, v in EXPECTED),
    "columns.json": json.dumps({key: [record[key] for record in RECORDS] for key in RECORDS[0]}),
    "pandas.json": json.dumps({key: dict(enumerate(record[key] for record in RECORDS)) for key in RECORDS[0]}),
    "split.json": json.dumps({"columns": list(RECORDS[0]), "data": [list(each.values()) for each in RECORDS]}),
    "flat.parquet": parquet(pl.DataFrame(RECORDS)),
    "nested.parquet": parquet(pl.DataFrame([{"method": m, "config": c, "metrics": v} for m, c, v in EXPECTED])),
    "table.md": "Text\n\n| Method | lr | FA | RA |\n|-|-|-|-:|\n| **GA** | 1e-2 | **3.5**±0.1 | 91.25<sup>†</sup> |\n"
    "| [NPO](https://example.org) | $10^{-3}$ | *12* | $97.5 \\pm 1$ |\n",
    "transposed.md": "Metric | GA | NPO\n--- | --- | ---\nlr | 0.01 | 0.001\nFA ↓ | 3.5 | 12\nRA ↑ | 91.25 | 97.5\n",
    "table.tex": r"""\begin{tabular}{@{}l*{3}{r}} \toprule Method & lr & $\mathrm{Acc}_f$ ($\downarrow$) & RA (\%) \\
        \midrule % Old & 1 & 2 & 3 \\
        \rowcolor{gray!8} GA~\cite{ga2020} & $1\times10^{-2}$ & $\mathbf{3.5}_{\pm 0.1}$ & \cellcolor{red!10}91.25 \\
        \textsc{NPO} & 0.001 & \textcolor{blue}{12}$^\dagger$ & \underline{97.5}{\scriptsize$\pm$0.2} \\[2pt]
        \bottomrule \end{tabular}""",
}


@pytest.mark.parametrize("name", ALIKE)
def test_every_form_gives_the_clean_result(read, name):
    assert read(ALIKE[name], name) == EXPECTED


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", CLEAN.replace("97.5", "9o.5"), r"'9o.5' \(line 3, column 'acc_retain'\) is not a number"),
        ("a.csv", CLEAN.replace("GA", '"G\nA"').replace("97.5", "x"), r"\(line 4, "),
        ("a.csv", CLEAN.replace("3.5", "3,5"), "Line 2 has 5 cells, and the header has 4"),
        ("a.csv", CLEAN.replace("12,", ""), "Line 3 has 3 cells, and the header has 4"),
        ("a.csv", CLEAN.replace("91.25", '"91.25'), "quote on line 2 is not closed"),
        ("a.csv", CLEAN.replace("NPO", ""), "line 3 has no method"),
        ("a.csv", CLEAN.replace("acc_retain", "acc_forget"), "named 'acc_forget'"),
        ("a.csv", CLEAN.replace("acc_forget", ""), "Column 3 has values but no name on line 1"),
        ("a.csv", f"{FIRST}\n{SECOND}\n", "Line 1 holds numbers where"),
        ("a.csv", CLEAN.replace("91.25", "91%").replace("97.5", "0.975"), "mixes units"),
        ("a.csv", CLEAN.replace("NPO", "NPÖ").encode("cp1252"), "Line 3 is not UTF-8"),
        ("a.csv", "", "no table"),
        ("a.csv", HEADER, "no table with a header and rows"),
        ("a.csv", "method,metric,value\nGA,FA,3\nGA,RA,90\nGA,FA,4\n", "Lines 2 and 4 both give 'FA'"),
        ("a.csv", "method,metric,value\nGA,FA,3\nGA,RA,x\nFT,RA,4\n", r"\(line 3, column 'RA'\)"),
        ("a.csv", ",".join(f"c{at}" for at in range(2001)) + "\n", "limit of 2,000"),
        ("a.json", '{"a": 1},\n{"a": 2},', r"comma on line 1 joins objects that no \[ \] encloses"),
        ("a.json", '[{"a": 1},\n{"a": }]', "not valid JSON.*line 2"),
        ("a.json", '{"acc": 1, "acc": 2}', "'acc' twice"),
        ("a.json", "[1, 2]", "Record 1 is not an object"),
        ("a.json", '{"a":' * 40 + "1" + "}" * 40, "32 levels"),
        ("a.json", "[" * 1_000_000, "32 levels"),
        ("a.parquet", "method,a\n", "cannot be read as Parquet"),
        ("a.md", "|Method|FA|\n|-|-|\n|A|B|3|\n", "Line 3 has 3 cells"),
        ("a.md", "|Method|FA|RA|\n|-|-|\n|A|2|3|\n", "rule on line 2"),
        ("a.md", "x" * 5_000_000, "limit of 4 MB"),
        ("a.tex", "\\begin{tabular}{lrr}\nMethod & FA & RA \\\\\nGA & 3 \\\\\n\\end{tabular}", "Line 3 has 2 cells"),
        ("a.tex", "\\begin{tabular}{lr}\nMethod & FA \\\\\nGA & \\textbf{3%} \\\\\n\\end{tabular}", "unbalanced"),
        ("a.xlsx", "PK", "Save the table as CSV"),
    ],
    ids=lambda each: str(each)[:24],
)
def test_a_faulty_file_is_refused_with_its_cause(read, name, content, cause):
    with pytest.raises(StoreError, match=cause) as refusal:
        read(content, name)
    assert len(str(refusal.value).splitlines()) <= 2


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
