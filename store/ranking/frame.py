"""A ranked table as a plain polars frame, for use from Python."""

import polars as pl

from store.db.results import setting_value
from store.ranking.seeds import is_seed
from store.ranking.table import Ranking

_FIELDS = ("group", "role", "source", "id")
_RESERVED = ("rank", "method", "flags", "seeds", *_FIELDS)
_LARGEST_INTEGER = 2**63 - 1


def ranked_frame(ranking: Ranking) -> pl.DataFrame:
    """Rank, method, config, metrics and then the other fields. A name that is taken gets a prefix, as in CSV."""
    board, positions = ranking.board, ranking.frame["position"]
    is_folded = "seeds" in ranking.frame.columns
    metrics = [ranking.scores(key)["value"].alias(_free(key, "metrics", _RESERVED)) for key in board.metrics]
    taken = (*_RESERVED, *board.metrics)
    config = []
    for key in board.config_keys:
        column = _typed(board.settings(key)).gather(positions).alias(_free(key, "config", taken))
        if is_folded and is_seed(key):
            column = column.set(ranking.frame["seeds"].list.len() > 1, None)
        config.append(column)
    columns = [ranking.frame["rank"].cast(pl.Int64), board.frame["method"].gather(positions), *config, *metrics]
    if is_folded:
        columns.append(ranking.frame["seeds"].list.len().cast(pl.Int64))
    return pl.DataFrame([*columns, _flags(ranking), *(board.frame[name].gather(positions) for name in _FIELDS)])


def _free(key: str, prefix: str, taken: tuple[str, ...]) -> str:
    return f"{prefix}.{key}" if key in taken or key.startswith(("config.", "metrics.")) else key


def _typed(texts: pl.Series) -> pl.Series:
    """Booleans, integers or floats if all of the benchmark's values are. Otherwise the column stays text."""
    values = [setting_value(text) for text in texts.drop_nulls().unique()]
    kinds = set(map(type, values))
    if kinds == {bool}:
        return texts == "true"
    if kinds == {int}:
        return texts.cast(pl.Int64) if all(abs(int(each)) <= _LARGEST_INTEGER for each in values) else texts
    if all(type(each) in (int, float) or each in ("inf", "-inf") for each in values):
        return texts.cast(pl.Float64)
    return texts


def _flags(ranking: Ranking) -> pl.Series:
    """Building a row is slow, so only those that may have a flag are built."""
    board = ranking.board
    is_flagged = (board.field("flag") != "") | ~board.rankable(ranking.metric)
    column = "seeds" if "seeds" in ranking.frame.columns else "position"
    rows = ranking.frame.select(position=column).with_row_index()
    rows = rows.explode("position") if column == "seeds" else rows
    flags = [""] * len(ranking)
    for index in rows.filter(is_flagged.gather(rows["position"]))["index"].unique():
        flags[index] = " ".join(ranking.row(index).result.flags)
    return pl.Series("flags", flags, pl.String).str.extract_all(r"\w+")
