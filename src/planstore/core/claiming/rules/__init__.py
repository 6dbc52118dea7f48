"""The claim rules."""
