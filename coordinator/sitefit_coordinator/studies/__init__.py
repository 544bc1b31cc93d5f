"""The rules of a study's life. They know the store, and nothing of HTTP."""
