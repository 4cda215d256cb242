"""Chooses a file's reader by its ending, or else by its content."""

import re
from pathlib import Path

from store.importing import latex, markdown, open_unlearning
from store.importing.delimited import read_delimited
from store.importing.options import NoResults
from store.importing.records import read_json, read_parquet
from store.importing.table import MOST_BYTES, MOST_DOCUMENT_BYTES, Table, check_bytes, read_text

_JSON, _MARKDOWN, _LATEX = (".json", ".jsonl", ".ndjson"), (".md", ".markdown"), (".tex", ".latex")
_PARQUET, _DELIMITED = (".parquet", ".pq"), (".csv", ".tsv", ".tab")
SUFFIXES = (*_JSON, *_MARKDOWN, *_LATEX, *_PARQUET, *_DELIMITED, ".txt")


def read_tables(path: Path) -> list[Table]:
    suffix = path.suffix.lower()
    if open_unlearning.summary_path(path):
        return open_unlearning.read_run(path)
    if suffix in _PARQUET:
        return read_parquet(path)
    if suffix in (".xlsx", ".xls", ".ods", ".zip", ".gz", ".pdf", ".pkl", ".yaml", ".yml"):
        raise NoResults(f"{suffix} files are not read. Save the table as CSV, JSON, Parquet, Markdown or LaTeX.")
    text = read_text(path, MOST_DOCUMENT_BYTES if suffix in (*_MARKDOWN, *_LATEX) else MOST_BYTES)
    is_open = suffix not in (*_JSON, *_MARKDOWN, *_LATEX, *_DELIMITED)
    for suffixes, reader, has_table in (
        (_LATEX, latex.read_latex, latex.has_table),
        (_MARKDOWN, markdown.read_markdown, markdown.has_table),
    ):
        if suffix in suffixes or (is_open and has_table(text[:MOST_DOCUMENT_BYTES])):
            check_bytes(len(text), MOST_DOCUMENT_BYTES)
            return reader(text)
    is_json = suffix in _JSON or (is_open and re.match(r'\s*(\[\s*)?\{\s*"', text))
    return read_json(text) if is_json else read_delimited(text)
