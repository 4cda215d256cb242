"""The DuckDB store: results, rankings, filters and jobs."""
