"""The calls on a `Store`, a module for each noun, and the modules that they share."""
