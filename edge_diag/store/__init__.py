"""The SQLite stores of a state directory, other than history: models, labels and audit records."""
