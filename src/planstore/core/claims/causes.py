"""Tells the errors that are not a task's fault from those that are."""

import math
from collections.abc import Collection
from contextlib import suppress
from datetime import datetime, timedelta
from email.utils import parsedate_to_datetime
from typing import NamedTuple

from planstore.core.claims import endings
from planstore.core.claims.endings import Ending
from planstore.core.masking import masked
from planstore.core.spend.amounts import Amounts, NoRoom
from planstore.errors import (
    TRANSIENT_ERRORS,
    BudgetExceeded,
    InvalidInput,
    InvalidState,
    ProviderUnavailable,
)
from planstore.records import validation
from planstore.records.spend import field

_LONGEST_CHAIN = 20
_LONGEST_REASON = 1000
_LONGEST_DURATION = timedelta(days=366)

# The SDKs are not imported, so their errors are known by their packages, names and fields.
_SDKS = frozenset({"anthropic", "openai", "claude_agent_sdk", "pydantic_ai"})
_CLASSES = frozenset(
    {
        "APIConnectionError",
        "CredentialsError",
        "ModelAuthenticationError",
        "ModelConnectionError",
        "ModelEmptyResponseError",
        "ModelQuotaExceededError",
        "ModelRateLimitError",
        "ModelRequestTimeout",
        "ModelServerError",
        "ModelUnavailableError",
        "OrganizationOnHoldError",
        "SubjectTokenProviderError",
    }
)
_STATUSES = frozenset({401, 402, 403, 408, 429, *range(500, 600)})
#: An error in the middle of a stream has no status of its own.
_TYPES_AND_CODES = (
    "api_error",
    "authentication_error",
    "billing_error",
    "billing_hard_limit_reached",
    "billing_not_active",
    "insufficient_quota",
    "overloaded_error",
    "rate_limit_error",
    "rate_limit_exceeded",
    "server_error",
    "timeout_error",
)
#: Anthropic sends these with the status and the type of a malformed request.
_WORDS = ("credit balance is too low", "reached your specified")


class Outage(NamedTuple):
    """A provider is unavailable. With no `provider`, it is the worker's."""

    reason: str
    until: datetime | timedelta | None = None
    provider: str | None = None


class Unstorable(InvalidState):
    """The store takes other writes, and keeps refusing this one."""


#: An outage, the room that a budget lacks, or the ending itself. None is the task's own fault.
Cause = Outage | Amounts | Ending | None


def of(error: BaseException | None, seen: Collection[int] = ()) -> Cause:
    """What an error comes down to, by itself or by the errors that it was raised from."""
    if error is None or id(error) in seen or len(seen) >= _LONGEST_CHAIN:
        return None
    seen = {*seen, id(error)}
    if isinstance(error, BaseExceptionGroup):
        members = [of(each, seen) for each in error.exceptions]
        return None if None in members else members[0]
    cause = _own_cause(error)
    return of(error.__cause__, seen) if cause is None else cause


def _own_cause(error: BaseException) -> Cause:
    if isinstance(error, ProviderUnavailable):
        return _stated_outage(error)
    if isinstance(error, BudgetExceeded):
        return error.wanted if isinstance(error, NoRoom) else Amounts()
    if isinstance(error, TRANSIENT_ERRORS):
        return endings.GIVEN_BACK
    if isinstance(error, Unstorable):
        return endings.BLOCKED
    if _is_vendors_outage(error):
        return Outage(_reason(f"{type(error).__name__}: {error}"), _retry_after(error))
    return None


def _stated_outage(error: ProviderUnavailable) -> Outage:
    """A slip in its arguments must not fail every task, so that only goes into the reason."""
    outage = Outage(_reason(error.reason))
    try:
        outage = outage._replace(
            provider=validation.optional_identifier(error.provider, "provider")
        )
        until = None if error.until is None else _end(error.until, "until")
    except InvalidInput as slip:
        return outage._replace(reason=f"{outage.reason} ({slip})")
    return outage._replace(until=until)


def _is_vendors_outage(error: BaseException) -> bool:
    classes = {
        each.__name__ for each in type(error).__mro__ if each.__module__.split(".")[0] in _SDKS
    }
    if not classes:
        return False
    status = field(error, "status_code") or field(error, "api_error_status")
    return (
        status in _STATUSES
        or bool(classes & _CLASSES)
        or any(field(error, name) in _TYPES_AND_CODES for name in ("type", "code"))
        or (status is None and field(error, "terminal_reason") == "api_error")
        or (status == 400 and any(words in str(error).lower() for words in _WORDS))
    )


def _retry_after(error: BaseException) -> datetime | timedelta | None:
    headers = field(error, "response.headers") or {}
    header = str(headers.get("retry-after") or field(error, "retry_after") or "")
    with suppress(ValueError, OverflowError):
        return _end(math.ceil(float(header)), "Retry-After")
    with suppress(ValueError, OverflowError):
        return _end(parsedate_to_datetime(header), "Retry-After")
    return None


def _end(given: object, name: str) -> datetime | timedelta:
    end = validation.when(given, name)
    if isinstance(end, timedelta) and end > _LONGEST_DURATION:
        raise InvalidInput(f"{name} is over a year of seconds; give a timestamp as a datetime")
    return end


def _reason(given: object) -> str:
    return validation.storable(masked(str(given))[:_LONGEST_REASON]).strip() or "unavailable"
