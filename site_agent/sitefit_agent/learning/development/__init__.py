"""Developing a model, and validating it by repeating the whole pipeline on other weightings of the rows."""
