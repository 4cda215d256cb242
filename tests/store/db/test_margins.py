"""Margin files are checked against their hash, and the remedy that is named mends them."""

import hashlib
import re

import numpy as np
import pytest

from store.db.margins import check_margins, load_split, margins_path, save_margins
from store.errors import StoreError
from store.export.bundle import write_bundle
from store.ranking.board import load_board
from tests.helpers import add_results, cli_error, result, run_cli

BENCHMARK = "digits/class:3"


def flip_a_byte(path):
    content = bytearray(path.read_bytes())
    content[-9] ^= 0x40
    path.write_bytes(content)


def test_a_changed_number_is_neither_read_nor_exported(store, tmp_path):
    name = save_margins(store, {"forget/margins": np.ones((4, 4))})
    add_results(store, [result("npo", klom=1, details={"margins": name})])
    flip_a_byte(margins_path(store, name))
    with pytest.raises(StoreError, match="damaged"):
        load_split(store, name, "forget")
    with pytest.raises(StoreError, match=r"margins of npo .* damaged\. Import its file again"):
        write_bundle(store, "mine", tmp_path / "mine.unlearn")
    assert not (tmp_path / "mine.unlearn").exists()


def test_a_file_is_hashed_once_until_it_changes(store, monkeypatch):
    name, hashed, file_digest = save_margins(store, {"forget/margins": np.ones(9)}), [], hashlib.file_digest
    monkeypatch.setattr(hashlib, "file_digest", lambda *given: hashed.append(1) or file_digest(*given))
    for split in ("forget", "retain", "forget"):
        load_split(store, name, split)
    assert len(hashed) == 1
    margins_path(store, name).write_bytes(b"")
    with pytest.raises(StoreError, match="damaged"):
        load_split(store, name, "forget")


def test_the_named_command_mends_a_result_and_its_references(measured):
    rows = {each.method: each for each in load_board(measured, BENCHMARK).all_results()}
    for method in ("finetune", "original", "oracles"):
        flip_a_byte(margins_path(measured, rows[method].details["margins"]))
    with pytest.raises(StoreError) as refusal:
        check_margins(measured, [rows["finetune"]])
    run_cli(re.search(r"`unlearn-tui (.*)`", str(refusal.value))[1])
    check_margins(measured, load_board(measured, BENCHMARK).all_results())


def test_importing_a_bundle_again_mends_its_margins(measured, tmp_path):
    write_bundle(measured, BENCHMARK, tmp_path / "sent.unlearn")
    colleague = {"env": {"UNLEARN_TUI_HOME": str(tmp_path / "colleague")}, "cwd": tmp_path}
    run_cli("import sent.unlearn", **colleague)
    for path in tmp_path.glob("colleague/margins/*"):
        flip_a_byte(path)
    assert "import its bundle" in cli_error(f"export {BENCHMARK} back.unlearn", **colleague)
    run_cli("import sent.unlearn", **colleague)
    run_cli(f"export {BENCHMARK} back.unlearn", **colleague)
