"""Simulated hospitals, and a run of the whole product as its users would drive it."""
