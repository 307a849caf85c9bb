"""The records' migrations, the same for SQLite and PostgreSQL."""
