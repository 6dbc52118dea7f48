"""What looks after a whole store."""
