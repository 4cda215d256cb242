"""Tables as people save them give the clean table's results, or a message that names the cause."""

import io
import json
import re
from zipfile import ZIP_DEFLATED, ZipFile

import openpyxl
import polars as pl
import pytest

from store.errors import StoreError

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


def workbook(*rows, percent_column=None):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cell in book.active[percent_column] if percent_column else ():
        cell.number_format = "0.00%"
    book.create_sheet("Notes").append(["Run in May", "by us"])
    book.save(file := io.BytesIO())
    return file.getvalue()


HTML = """<table><thead><tr><th rowspan=2>Method<th rowspan=2>lr<th colspan="2">Acc
<tr><th>Forget<th>Retain</thead>
<tr><td><b>GA</b><td>10<sup>-2</sup><td>3.5 &plusmn; 0.1<td>91.25</tr>

<tr><td><a href="x.html">NPO</a></td><td>0.001</td><td>12</td><td>97.5</td></tr></table>"""
KEYED = {method: config | metrics for method, config, metrics in EXPECTED}

ALIKE = {
    "page.html": f"<html><script>var a = '<td>1';</script><h1>Ours</h1>{HTML}",
    "html.md": f"# Ours\n\n```\n<table><tr><td>a<td>b<tr><td>1<td>2</table>\n```\n\n{HTML}",
    "sheet.xlsx": workbook(
        ["Results"], [], HEADER.split(","), ["GA", 0.01, 3.5, 0.9125], ["NPO", 0.001, 12, 0.975], percent_column="D"
    ),
    "units.csv": CLEAN.replace("retain\n", "retain\n,-,%,%\n"),
    "fenced.csv": f"```csv\n{CLEAN}```\n",
    "dashes.csv": CLEAN + ",-,-,-\n",
    "merged header.csv": ",,Forget,,Retain,\nmethod,lr,mean acc,std acc,mean acc,std acc\nGA,0.01,3.5,1,91.25,1\n"
    "NPO,0.001,12,1,97.5,1\n",
    "index name.tex": r"\begin{tabular}{lrrr} & lr & FA & RA \\ method & & & \\ GA & 0.01 & 3.5 & 91.25 \\"
    r"NPO & 0.001 & 12 & 97.5 \end{tabular}",
    "keyed with scalars.json": json.dumps(KEYED | {"speedup": 6.5, "note": "first try"}),
    "keyed and wrapped.json": json.dumps({"config": {"device": "cuda"}, "results": KEYED, "minutes": 3}),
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
        ("a.csv", CLEAN.replace("3.5", "3,5"), "Line 2 has 5 cells, and the header has 4"),
        ("a.csv", CLEAN.replace("12,", ""), "Line 3 has 3 cells, and the header has 4"),
        ("a.csv", CLEAN.replace("91.25", '"91.25'), "quote on line 2 is not closed"),
        ("a.csv", CLEAN.replace("NPO", ""), "line 3 has no method"),
        ("a.csv", CLEAN.replace("acc_retain", "acc_forget"), "named 'acc_forget'"),
        ("a.csv", CLEAN.replace("acc_forget", ""), "Column 3 has values but no name on line 1"),
        ("a.csv", f"{FIRST}\n{SECOND}\n", "Line 1 holds numbers where"),
        ("a.csv", CLEAN.replace("NPO", "NPÖ").encode("cp1252"), "Line 3 is not UTF-8"),
        ("a.csv", "", "no table"),
        ("a.csv", HEADER, "no table with a header and rows"),
        ("a.csv", "method,metric,value\nGA,FA,3\nGA,RA,90\nGA,FA,4\n", "Lines 2 and 4 both give 'FA'"),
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
        ("a.xlsx", "PK", "cannot be read as an Excel workbook"),
        ("a.xls", "x", "Save the table as CSV"),
        ("a.csv", f"{CLEAN}method,lr,acc_val,privleak\nFT,0.1,3,4\n", "Another table starts on line 4"),
        ("a.csv", "question,answer,rouge\nWho?,Me,0.5\nWhy?,So,0.25\n", "per-example log"),
        ("a.json", json.dumps({"log": {"avg_gt_loss": dict.fromkeys(range(3000), 1)}}), "per-example log"),
        ("a.json", json.dumps({"acc": {f"k{at}": 1 for at in range(3000)}}), "3,000 columns, over the limit"),
        ("a.csv", "method,metric,value\n" + "".join(f"GA,m{at},1\n" for at in range(2001)), "2,001 metrics"),
        ("a.html", "<table>" + "<tr><td rowspan=999 colspan=999>1<td>2" * 999, "limit"),
    ],
    ids=lambda each: str(each)[:24],
)
def test_a_faulty_file_is_refused_with_its_cause(read, name, content, cause):
    with pytest.raises(StoreError, match=cause) as refusal:
        read(content, name)
    assert len(str(refusal.value).splitlines()) <= 2


def test_blocks_of_columns_for_each_method_become_rows(read):
    assert read(",GA,,NPO,\nseed,FA,RA,FA,RA\n1,3.5,91.25,12,97.5\n") == [
        (method, {"seed": "1"}, metrics) for method, _, metrics in EXPECTED
    ]


def test_a_workbook_that_unpacks_beyond_the_limit_is_refused(read):
    with ZipFile(file := io.BytesIO(), "w", ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("xl/sharedStrings.xml", bytes(65 << 20))
    with pytest.raises(StoreError, match="limit of 64 MB"):
        read(file.getvalue(), "a.xlsx")


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        ("pretrained=out/rmu,dtype=auto", "rmu"),
        ("pretrained=org/base,peft=out/npo/checkpoint-5", "npo/checkpoint-5"),
        ({"pretrained": "out/ga"}, "ga"),
    ],
)
def test_the_harness_names_a_run_after_its_model(read, arguments, name):
    scores = {"results": {"wmdp_bio": {"acc": 0.3, "acc_stderr": 0.01}}, "versions": {}}
    content = json.dumps(scores | {"config": {"model": "hf", "model_args": arguments}})
    assert read(content, "results.json") == [(name, {}, {"wmdp_bio/acc": 0.3})]
