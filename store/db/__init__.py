"""The DuckDB file and the margin files: locking, the schema, and reading and writing each table."""
