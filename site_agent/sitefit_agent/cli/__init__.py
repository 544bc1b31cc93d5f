"""Commands that run at a site."""
