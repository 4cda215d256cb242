"""The labels on rows: `best_of` on a sweep's winner, and `confirmed` on a row that was run on fresh seeds."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from store.db.database import Connection, Store
from store.db.jobs import jobs_holding
from store.db.results import Result, read_result, save_results
from store.ranking.board import load_board
from store.ranking.table import Ranking, View

BEST_OF, CONFIRMED = "best_of", "confirmed"
AGAIN = "run_again"
"""On a row that --again replaced. A confirmation from before that does not count for it."""


def ranked(store: Store, benchmark: str, metric: str | None, ids: Collection[str]) -> list[Result]:
    """Best first, without diverged, unreliable and collapsed results. A winner stays ahead of its ties."""
    rows = [row for row in Ranking(load_board(store, benchmark), View(metric)).rows_of(ids) if row.rank]
    return [row.result for row in sorted(rows, key=lambda row: (row.rank, BEST_OF not in row.result.details))]


def best_full(results: list[Result]) -> Result | None:
    return next((result for result in results if "estimate" not in result.flags), None)


def label_winner(store: Store, benchmark: str, results: list[Result], winner: Result | None, tried: int) -> None:
    """Takes the label off the others. A row that also won a larger sweep keeps that number."""
    with store.write("results") as connection:
        for result in results:
            if winner and result.id == winner.id:
                annotate(connection, benchmark, result.id, BEST_OF, max(tried, result.details.get(BEST_OF, 0)))
            elif BEST_OF in result.details:
                annotate(connection, benchmark, result.id, BEST_OF, None)


def review_winners(store: Store, benchmark: str, metric: str | None, changed: Collection[str]) -> None:
    """Takes the label off an earlier sweep's winner, if a changed row of that sweep now beats it."""
    with store.read() as connection:
        outcomes = [job.outcome for job in jobs_holding(connection, "outcome", '"winner": "')]
        sweeps = [
            (winner.id, outcome["results"])
            for outcome in outcomes
            if outcome["benchmark"] == benchmark and not set(changed).isdisjoint(outcome["results"])
            if (winner := read_result(connection, benchmark, outcome["winner"]))
            and winner.details.get(BEST_OF) == len(outcome["results"])
        ]
    for winner_id, ids in sweeps:
        best = best_full(ranked(store, benchmark, metric, ids))
        if best is None or best.id != winner_id:
            with store.write("results") as connection:
                annotate(connection, benchmark, winner_id, BEST_OF, None)


def confirmed_by(check: Result) -> dict[str, Any]:
    return {"klom": check.metrics.get("klom"), "flags": check.flags, "draw": check.details["draw"]}


def annotate(connection: Connection, benchmark: str, result_id: str, key: str, value: Any) -> None:
    """Sets one of the row's details, or with None removes it."""
    if result := read_result(connection, benchmark, result_id):
        details = {name: each for name, each in result.details.items() if name != key}
        if value is not None:
            details[key] = value
        save_results(connection, benchmark, [replace(result, details=details)])
