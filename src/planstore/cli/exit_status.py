"""The exit statuses that scripts can tell apart."""

ERROR = 1
WRONG_USAGE = 2
NOTHING_TO_CLAIM = 3
CLAIM_LOST = 4
