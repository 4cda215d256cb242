"""Step 2: what names mean. `vocabulary.toml` is the table, and the modules beside it look things up in it."""
