"""Turns what agents' SDKs store, and what Claude Code and Codex stream, into text for a person.

None of these formats is fixed, so whatever has an unknown shape is passed over.
"""

import json
from collections.abc import Iterator
from typing import Any

#: The characters that are shown of a tool's arguments, and of its result.
_LONGEST_DETAIL = 2000
_INDENT = "    "
#: The events that say what a tool's call or its result does.
_REPEATS = ("permission_denied", "task_started", "task_progress", "task_notification")


def of_entry(entry: Any, *, by_subagent: bool = False) -> str:
    """The lines for one entry of a transcript. Its secrets must be masked, as this may cut one."""
    who = "subagent: " if by_subagent else ""
    return "".join(_line(who + label, text) for label, text in _turns(entry))


def of_event(event: Any, *, is_first: bool) -> str | None:
    """The lines for an event in an agent's stream of JSON. None for any other value."""
    match event:
        case {"session_id": str(), "type": "assistant" | "user", "message": dict()}:
            return of_entry(event, by_subagent=bool(event.get("parent_tool_use_id")))
        case {"session_id": str(id), "type": "system", "subtype": "init", "model": str(model)}:
            return f"[session] {id}, with {model}\n"
        case {"session_id": str(), "type": "system", "subtype": str(kind)} if kind in _REPEATS:
            return ""
        case {"session_id": str(), "rate_limit_info": {"status": "allowed" | "rejected"}}:
            return ""  # A rejection is followed by its error.
        case {"session_id": str(), "subtype": "api_retry", "attempt": number, "error": error}:
            return f"[retry {number}] {_text(error)}\n"
        case {"session_id": str(), "type": "result", "is_error": False} if not is_first:
            return ""  # It repeats the last answer.
        case {"session_id": str(), "type": "result", "is_error": True}:
            return f"[error] {_text(event.get('result') or event.get('errors'))}\n"
    return _of_codex_event(event)


def _of_codex_event(event: Any) -> str | None:
    match event:
        case {"type": "thread.started", "thread_id": str(id)}:
            return _line("session", id)
        case {"type": "item.started", "item": {"type": "command_execution", "command": command}}:
            return _line("command", _shortened(_text(command)))
        case {"type": "item.completed", "item": {"aggregated_output": output, "exit_code": status}}:
            return _line(f"status {status}" if status else "result", _shortened(_text(output)))
        case {"type": "item.completed", "item": {"type": str(kind), "text": str(text)}}:
            return _line("assistant" if kind == "agent_message" else kind, text)
        case {"type": "item.completed", "item": {"type": str(kind), "id": _, **details}}:
            return _line(kind, _shortened(_arguments(details)))
        case {"type": "error", "message": str(message)}:
            return _line("error", message)
        case {"type": "turn.started" | "turn.completed" | "item.started" | "item.updated"}:
            return ""
        case {"type": "turn.failed", "error": {"message": str(message)}}:
            return _line("failed", message)
    return None


def _line(label: str, text: str) -> str:
    return f"[{label}] {text.strip()}".rstrip().replace("\n", f"\n{_INDENT}") + "\n"


def _turns(item: Any, role: str = "assistant") -> Iterator[tuple[str, str]]:
    match item:
        case {"isMeta": True}:
            pass
        case {"message": dict(message)}:
            yield from _turns(message)
        case {"role": str(role), "content": content}:
            for block in content if isinstance(content, list) else [content]:
                yield from _turns(block, role)
        case str(text) | {"type": "text" | "input_text" | "output_text", "text": str(text)}:
            yield role, text
        case {"type": str(kind), "name": str(tool)} if kind.endswith(("tool_use", "_call")):
            yield tool, _shortened(_arguments(item.get("input", item.get("arguments"))))
        case {"type": "tool_result", "content": result} | {"call_id": _, "output": result}:
            yield "error" if item.get("is_error") else "result", _shortened(_text(result))


def _arguments(given: Any) -> str:
    if isinstance(given, dict):
        return "\n".join(f"{name}: {_text(value).rstrip()}" for name, value in given.items())
    return _text(given)


def _text(value: Any) -> str:
    match value:
        case str(text) | {"type": _, "text": str(text)}:
            return text
        case [{"type": _}, *_]:
            return "\n".join(map(_text, value))
        case {"type": "image" | "input_image"}:
            return "(an image)"
    return json.dumps(value, ensure_ascii=False)


def _shortened(text: str) -> str:
    if (excess := len(text) - _LONGEST_DETAIL) <= 0:
        return text
    half = _LONGEST_DETAIL // 2
    return f"{text[:half]} [… {excess:,} characters left out …] {text[-half:]}"
