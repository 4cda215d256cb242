"""The one owner of what is on show: benchmark, ranking, cursor and marks. It knows nothing of Textual."""

from dataclasses import dataclass, replace

from store.db.database import Store
from store.db.results import BenchmarkInfo, Result, read_benchmarks
from store.errors import StoreError
from store.ranking.board import Board, read_board
from store.ranking.table import Ranking, Row, View
from tui.state.preferences import Preferences


@dataclass(frozen=True)
class LoadedBenchmark:
    """One benchmark's ranking and the list of all benchmarks, as they were read at one revision of the store."""

    revision: str
    benchmarks: list[BenchmarkInfo]
    ranking: Ranking


class Session:
    """What is on show. `read` and `rank` do the slow work and change nothing, so that they can run in a thread."""

    def __init__(self, store: Store) -> None:
        self.store, self.is_read_only = store, store.is_read_only
        self.preferences = Preferences.load(store.home)
        self.marks: list[str] = []
        self.cursor = 0
        loaded = self.read(self.preferences.benchmark)
        self.revision, self.benchmarks, self.ranking = loaded.revision, loaded.benchmarks, loaded.ranking
        self.show(self.ranking, self.preferences.selected)

    @property
    def board(self) -> Board:
        return self.ranking.board

    @property
    def benchmark(self) -> BenchmarkInfo:
        return self.board.benchmark

    @property
    def view(self) -> View:
        return self.ranking.view

    @property
    def hidden(self) -> set[str]:
        return set(self.preferences.hidden.get(self.benchmark.id, ()))

    @property
    def row(self) -> Row | None:
        return self.ranking.row(self.cursor) if len(self.ranking) else None

    @property
    def marked(self) -> list[Result]:
        """The marked results, including those that the filter hides."""
        ranking, board = self.ranking, self.board
        places = ((ranking.index_of(mark), board.position(mark)) for mark in self.marks)
        return [
            board.result(position) if index is None else ranking.row(index).result
            for index, position in places
            if position is not None
        ]

    def read(self, benchmark_id: str) -> LoadedBenchmark:
        """Reads and ranks that benchmark, or the first if it is gone."""
        with self.store.read() as connection:
            revision, benchmarks = self.store.revision("results"), read_benchmarks(connection)
            benchmark = next((each for each in benchmarks if each.id == benchmark_id), benchmarks[0])
            board = read_board(connection, benchmark)
        ranking = self.rank(board)
        # Worked out here, so that painting does not wait for them.
        _ = ranking.differing_keys, board.has_margins
        if len(ranking):
            board.metrics_of_group(ranking.frame["group"][0])
        return LoadedBenchmark(revision, benchmarks, ranking)

    def rank(self, board: Board) -> Ranking:
        """Ranks a board in its remembered view, without a metric or filter that no longer applies."""
        view = self.preferences.views.get(board.benchmark.id, View())
        if view.metric not in board.metrics:
            view = replace(view, metric=None)
        try:
            return Ranking(board, view)
        except StoreError:
            return Ranking(board, replace(view, filter=""))

    def adopt(self, loaded: LoadedBenchmark, select: str | None = None) -> None:
        """Shows what `read` returned. Within one benchmark the cursor stays on its result, or where that was."""
        is_same = loaded.ranking.board.benchmark.id == self.benchmark.id
        self.revision, self.benchmarks = loaded.revision, loaded.benchmarks
        self.marks = [mark for mark in self.marks if is_same and loaded.ranking.board.position(mark) is not None]
        kept = self.row.result.id if is_same and self.row else None
        hidden_by_filter = select is not None and loaded.ranking.index_of(select) is None
        self.show(loaded.ranking, kept if hidden_by_filter else select or kept, self.cursor if is_same else None)

    def show(self, ranking: Ranking, select: str | None = None, otherwise: int | None = None) -> None:
        """The cursor goes to `select`, else to the row `otherwise`, else to the first method."""
        self.ranking = ranking
        self.preferences.benchmark = self.benchmark.id
        self.preferences.views[self.benchmark.id] = ranking.view
        index = ranking.index_of(select) if select else None
        if index is None:
            index = ranking.frame["is_method"].index_of(True) if otherwise is None else otherwise
        self.move_to(index or 0)

    def move_to(self, index: int) -> None:
        self.cursor = max(0, min(index, len(self.ranking) - 1))

    def toggle_mark(self) -> None:
        if self.row:
            mark = self.row.result.id
            self.marks = [each for each in self.marks if each != mark] if mark in self.marks else [*self.marks, mark]

    def save(self) -> None:
        self.preferences.selected = self.row.result.id if self.row else None
        self.preferences.save(self.store.home)
