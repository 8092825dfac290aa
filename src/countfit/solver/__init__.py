"""Maximum likelihood on blocks of rows: one pass, one Newton solver, and the limits that it can run into."""
