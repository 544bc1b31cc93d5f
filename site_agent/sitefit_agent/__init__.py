"""The site's side: all code that reads patient rows."""
