"""Tasks and the edges between them."""
