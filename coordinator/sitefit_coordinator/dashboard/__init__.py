"""The pages. They call the same rules as the API, and keep no state of their own."""
