"""The `sitefit` command."""
