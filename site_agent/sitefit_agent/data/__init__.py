"""Reads a site's data, maps it to a model's features, checks it, and freezes it."""
