"""The REST API. A route declares who may call it, opens a transaction, and calls one rule."""
