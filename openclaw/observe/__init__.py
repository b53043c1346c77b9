"""What people look at: the status, session summaries, metrics, and what is exported to other tools."""
