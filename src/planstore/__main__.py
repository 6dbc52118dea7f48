"""`python -m planstore`."""

from planstore.cli import main

main()
