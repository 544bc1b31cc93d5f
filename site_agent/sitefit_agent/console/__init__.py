"""The site's own pages, served on loopback: approvals, held releases, exact results and the audit log."""
