"""Plans, and keeping them in step with their lists of tasks."""
