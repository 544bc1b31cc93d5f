"""The database, which holds all of a coordinator's state."""
