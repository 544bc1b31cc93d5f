"""Results as readers see them, and how they are derived from releases."""
