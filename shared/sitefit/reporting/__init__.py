"""Charts and report templates, for the dashboard and for local reports."""
