"""Plans that other tools keep as JSON, and those that planstore exports."""
