import pytest

from store.importing.options import Options
from store.importing.plan import make_plan
from store.importing.summary import as_lines
from store.ranking.board import load_board
from tui.transfer.steps import carry_out, prepare


def _options(answers):
    """column={"UA": "acc_forget"}, or scale="percent" for an answer that holds for everything."""
    by_subject = {option: each if isinstance(each, dict) else {"": each} for option, each in answers.items()}
    return Options({(option, name): answer for option, each in by_subject.items() for name, answer in each.items()})


@pytest.fixture
def write(tmp_path):
    def write(content, name="study.csv"):
        path = tmp_path / "files" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def bring(store):
    """Imports the paths, and returns the first benchmark's board with `results`, `changes` and `summary` added."""

    def bring(*paths, benchmark=None, into=store, ask_again=False, **answers):
        options = _options(answers)
        plan = prepare(into, paths, options, benchmark, ask_again)
        outcomes = carry_out(into, plan)
        for item in plan.refused:
            raise item.problem
        board = load_board(into, outcomes[0].item.benchmark)
        board.results = board.all_results()
        board.changes = [outcome.change for outcome in outcomes]
        board.summary = "\n".join(line for item in plan.ready for line in as_lines(item))
        return board

    return bring


@pytest.fixture
def read(write):
    """(method, config, metrics) for each result in a text, without a store."""

    def read(content, name="study.csv", **answers):
        [item] = make_plan([write(content, name)], _options(answers)).items
        if item.problem:
            raise item.problem
        return [
            (
                method,
                {key: cells[row] for key, cells in table.config.items() if cells[row] is not None},
                {each.metric.key: each.values[row] for each in table.metrics if each.values[row] is not None},
            )
            for table in item.tables
            for row, method in enumerate(table.rows["method"])
        ]

    return read
