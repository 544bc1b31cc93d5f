"""The running agent: its home and state, its approvals, and the processes that do a task."""
