"""Reads plans from the files in which people write them."""
