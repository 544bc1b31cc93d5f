"""The figures and tables that are made from results."""
