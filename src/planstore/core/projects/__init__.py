"""Projects, and what identifies them."""
