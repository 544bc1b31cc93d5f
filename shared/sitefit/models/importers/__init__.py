"""Brings in models from other libraries, none of which is imported here: the author has them loaded."""
