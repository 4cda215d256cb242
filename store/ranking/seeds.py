"""Which results are one setting run with several seeds, and their mean."""

from dataclasses import replace
from statistics import fmean, stdev

import polars as pl

from store.db.results import FLAGS, Result
from store.ranking.board import Board

_OF_ONE_SEED = ("intervals", "at_floor", "deviations")


def is_seed(key: str) -> bool:
    return key.lower() == "seed"


def folds_of(board: Board) -> pl.Series:
    """For each result, the position of the first that differs from it in nothing but its seed."""
    return board.cached("folds", lambda: _folds(board))


def _folds(board: Board) -> pl.Series:
    seeds = [board.settings(key) for key in board.config_keys if is_seed(key)]
    if not seeds:
        return board.keys["position"]
    settings = [board.settings(key) for key in board.config_keys if not is_seed(key) and not board.is_constant(key)]
    alike = [board.keys["method"], board.frame["role"], board.is_estimate, board.field("version"), *settings]
    columns = {str(number): column for number, column in enumerate(alike)}
    position, seed = pl.col("position"), pl.col("seed")
    frame = pl.DataFrame(columns).with_row_index("position").with_columns(seed=pl.coalesce(seeds))
    frame = frame.select(
        position,
        seed,
        fold=pl.when(seed.is_null()).then(position).otherwise(position.first().over(*columns, seed.is_null())),
    )
    # A seed that comes twice shows different experiments. Their files may tell them apart; if not, nothing does.
    repeats = pl.col("fold").is_in(pl.col("fold").filter(pl.struct("fold", "seed").is_duplicated()).implode())
    if not frame.select(repeats.any()).item():
        return frame["fold"]
    frame = frame.with_columns(file=pl.when(repeats).then(board.field("file")))
    frame = frame.with_columns(fold=position.first().over("fold", "file"))
    return frame.select(pl.when(repeats).then(position).otherwise("fold")).to_series()


def mean_of(seeds: list[Result]) -> tuple[Result, dict[str, float]]:
    """The mean result, and each metric's standard deviation. A flag on any seed is a flag on the mean."""
    values: dict[str, list[float]] = {}
    for seed in seeds:
        for key, value in seed.metrics.items():
            values.setdefault(key, []).append(value)
    details = {key: value for key, value in seeds[0].details.items() if key not in _OF_ONE_SEED}
    if unreliable := [key for seed in seeds for key in seed.details.get("unreliable_figures", ())]:
        details["unreliable_figures"] = list(dict.fromkeys(unreliable))
    mean = replace(
        seeds[0],
        config={key: value for key, value in seeds[0].config.items() if not is_seed(key)},
        metrics={key: fmean(each) for key, each in values.items()},
        flags=tuple(flag for flag in FLAGS if any(flag in seed.flags for seed in seeds)),
        details=details,
    )
    return mean, {key: stdev(each) for key, each in values.items() if len(each) > 1}
