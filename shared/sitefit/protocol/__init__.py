"""Closed schemas for everything that passes between the coordinator and a site."""
