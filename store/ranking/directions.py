"""Which way a metric is better in each group. That depends on the group's rows, so it is settled on reading."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import polars as pl

from store.metrics import Direction, Metric
from store.ranking.meanings import may_follow_retrain, without_retrain

# Scores such as 1.0000000000015 are still shares of 1.
LARGEST_FRACTION = 1.001


@dataclass(frozen=True)
class Objective:
    """What each result of a board is ranked towards on one metric."""

    metric: Metric
    retrained: pl.Series
    """The retrain row's value, where a result's group is ranked by nearness to it."""
    otherwise: Direction
    """For the other groups."""
    targets: pl.Series
    """The best value for each result; null where the best is an extreme."""
    present: pl.Series

    def badness(self, values: pl.Series, positions: pl.Series) -> pl.Series:
        """The values turned so that lower is better; null where that is not known."""
        extremes = {Direction.HIGHER: -values, Direction.LOWER: values}.get(self.otherwise, values.clear(len(values)))
        if self.targets.null_count() == len(self.targets):
            return extremes
        # Rounded, so that values equally far on either side of the target tie.
        return (values - self.targets.gather(positions)).abs().round_sig_figs(10).fill_null(extremes)

    def at(self, position: int) -> Metric:
        """The metric with the direction that is used in this result's group."""
        metric = self.metric
        if self.retrained[position] is None:
            if metric.direction is not Direction.RETRAIN:
                return metric
            target = self.targets[position] or 0.0
            return replace(metric, direction=self.otherwise, target=target, caveat="no retrain row")
        if metric.direction is Direction.RETRAIN:
            return metric
        return replace(metric, direction=Direction.RETRAIN, caveat="a class is forgotten")

    @cached_property
    def overall(self) -> Metric:
        """The metric with the direction that its groups share, or a caveat that they share none."""
        ways = pl.DataFrame({"is_near": self.retrained.is_not_null(), "target": self.targets})
        ways = ways.with_columns(target=pl.when(~pl.col("is_near")).then("target")).with_row_index()
        firsts = ways.filter(self.present).unique(["is_near", "target"], keep="first")["index"]
        if len(firsts) > 1:
            return replace(self.metric, caveat="unless a group's heading says otherwise")
        return self.at(firsts[0]) if len(firsts) else self.metric


def may_vary(metric: Metric) -> bool:
    """Whether its direction can depend on the group. For other metrics, no value has to be read to label them."""
    return metric.direction is Direction.RETRAIN or may_follow_retrain(metric)


def objective_of(
    metric: Metric, keys: pl.DataFrame, values: pl.Series, forgets_classes: Callable[[], pl.Series]
) -> Objective:
    """`keys` are the board's. `forgets_classes` tells for each result whether its group forgets whole classes."""
    frame, value, nothing = keys.with_columns(value=values), pl.col("value"), pl.lit(None, pl.Float64)
    retrained = value.filter("is_retrain").mean().over("group")
    otherwise, target = metric.direction, pl.lit(metric.target)
    if metric.direction is Direction.RETRAIN:
        otherwise, best = without_retrain(metric)
        is_percent = (value.max().over("group") > LARGEST_FRACTION) | (metric.unit in ("%", "0–100", "×100"))
        target = pl.when(is_percent).then(50.0).otherwise(0.5) if best is None else pl.lit(best)
    elif may_follow_retrain(metric):
        retrained = pl.when(forgets_classes()).then(retrained)
    else:
        retrained = nothing
    frame = frame.with_columns(retrained=retrained, target=target if otherwise is Direction.NEAREST else nothing)
    targets = frame["retrained"].fill_null(frame["target"])
    return Objective(metric, frame["retrained"], otherwise, targets, values.is_not_null())
