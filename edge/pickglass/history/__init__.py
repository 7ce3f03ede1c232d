"""The SQLite file of all results that the dashboard has heard."""
