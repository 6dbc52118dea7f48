"""All that the command prints. Nothing is ever parsed as markup."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, ParamSpec

from rich.ansi import AnsiDecoder
from rich.console import Console
from rich.text import Text

from planstore.cli import inputs
from planstore.display import views
from planstore.display.escaping import multiline, one_line

P = ParamSpec("P")

_STYLES = {
    "green": ("done", "completed", "active", "check passed"),
    "cyan": ("running",),
    "yellow": (
        "ready_pending_approval",
        "approval",
        "question",
        "paused",
        "blocked",
        "no_capable_worker",
        "over_budget",
        "overdue",
        "plan_not_active",
        "silent_worker",
        "unchecked",
        "retrying",
        "conflict",
    ),
    "red": (
        "failed",
        "failed_partial",
        "crashed",
        "reaped",
        "timed_out",
        "retried",
        "dead_worker",
        "check failed",
    ),
    "dim": ("skipped", "cancelled", "decomposed", "archived", "abandoned", "terminated"),
}
_STYLE_OF = {word: style for style, words in _STYLES.items() for word in words}
_NARROWEST_COLUMN = 10
_GAP = "  "


class _Console(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError


_console = _Console(markup=False, emoji=False, highlight=False)


def text(value: object, style: str = "") -> Text:
    """Any value as safe text on one line. None is empty."""
    if isinstance(value, Text):
        return value
    return Text("" if value is None else one_line(value), style)


def status(word: str) -> Text:
    """A status, in its colour."""
    return text("approval" if word == "ready_pending_approval" else word, _STYLE_OF.get(word, ""))


def say(*parts: object) -> None:
    """Print a line."""
    _console.print(Text(" ").join(map(text, parts)), soft_wrap=True)


def warn(message: object) -> None:
    """Print a line on stderr."""
    print(f"planstore: {one_line(message)}", file=sys.stderr)


def heading(title: str) -> None:
    """Begin a part of the screen."""
    say()
    say(text(title, "bold"))


def block(value: Any, indent: int = 2) -> None:
    """Print text or JSON in full, indented so that it cannot pass for our own lines."""
    content = value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)
    for line in content.replace("\r\n", "\n").split("\n"):
        wrapped = text(line).wrap(_console, max(_console.width - indent, _NARROWEST_COLUMN))
        for part in wrapped if _console.is_terminal else [text(line)]:
            say(Text(" " * indent) + part)


def table(
    rows: Iterable[Sequence[object]],
    header: Sequence[str] = (),
    *,
    right: Sequence[int] = (),
    uncut: Sequence[int] = (),
    indent: str = "",
) -> None:
    """Print aligned columns. In a terminal the widest are cut to fit, except the `uncut` ones."""
    cells = [[_cell(value) for value in row] for row in rows]
    if header:
        cells.insert(0, [text(title, "dim") for title in header])
    widths = [max(cell.cell_len for cell in column) for column in zip(*cells, strict=True)]
    if _console.is_terminal:
        room = _console.width - len(indent) - len(_GAP) * (len(widths) - 1)
        widths = _fit_widths(widths, room, uncut)
    for row in cells:
        for column, (cell, width) in enumerate(zip(row, widths, strict=True)):
            cell.truncate(width, overflow="ellipsis")
            if column in right:
                cell.align("right", width)
            elif column < len(row) - 1:
                cell.align("left", width)
        line = Text(indent) + Text(_GAP).join(row)
        line.rstrip()
        say(line)


def say_cut(line: Text) -> None:
    """Print a line, cut to the width of a terminal."""
    if _console.is_terminal:
        line.truncate(_console.width, overflow="ellipsis")
    say(line)


def say_more(hidden: int, advice: str) -> None:
    """Say how many items a list left out, if any."""
    if hidden > 0:
        say(text(f"{_GAP}and {hidden:,} more; {advice}", "dim"))


def bar(part: float, total: float, width: int = 20) -> Text:
    """A progress bar, which is full only when all is done."""
    filled = min(int(width * part / total), width) if total else 0
    full, empty = ("#", "-") if _console.options.ascii_only else ("█", "░")
    return Text.assemble((full * filled, "green"), (empty * (width - filled), "dim"))


def tokens(number: int) -> str:
    """A count of tokens. A terminal has room for a row of them only if millions are rounded."""
    if number < 10**6 or not _console.is_terminal:
        return f"{number:,}"
    return f"{number / 10**6:.1f}M" if number < 10**9 else f"{number / 10**9:,.2f}B"


def as_text(content: str, end: str = "\n") -> None:
    """Print text of many lines for a program to read: not indented, wrapped or cut."""
    print(multiline(content), end=end, flush=True)


def as_json(value: object, *, indent: int | None = 2) -> None:
    """Print records as JSON: times in ISO 8601, money as strings, durations in seconds."""
    print(json.dumps(views.jsonable(value), indent=indent), flush=True)


@contextmanager
def progress(label: str) -> Iterator[Callable[[int, int], None]]:
    """Show a bar on stderr while the block runs. It gives the function that moves the bar."""
    from rich.progress import Progress  # Few commands need it, and all would wait for it.

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as display:
        task = display.add_task(label, total=None)
        yield lambda done, total: display.update(task, completed=done, total=total)


def is_terminal() -> bool:
    """Whether a person is looking, on a terminal that can be drawn on."""
    return _console.is_terminal and not _console.is_dumb_terminal


def height() -> int:
    """The terminal's number of lines."""
    return _console.height


def lines_of(draw: Callable[P, None], *given: P.args, **named: P.kwargs) -> list[Text]:
    """What a function would print. The escapes in it are ours, since all text has been escaped."""
    with _console.capture() as captured:
        draw(*given, **named)
    return list(AnsiDecoder().decode(captured.get().removesuffix("\n")))


@contextmanager
def full_screen() -> Iterator[Callable[[Sequence[Text], Text], None]]:
    """Take over the terminal. It gives the function that shows new lines, with a last line."""

    def replace(lines: Sequence[Text], footer: Text) -> None:
        room = _console.height - 1
        page = [*lines, *[Text()] * room][:room]
        screen.update(Text("\n", no_wrap=True, overflow="ellipsis").join([*page, footer]))

    # Otherwise `kill` would leave the terminal with no cursor.
    with inputs.kill_as_interrupt(), _console.screen() as screen:
        yield replace


@contextmanager
def footer() -> Iterator[Callable[[Sequence[Text]], None]]:
    """In a terminal, keep lines below what is printed. It gives the function that sets them."""
    from rich.live import Live

    def replace(lines: Sequence[Text]) -> None:
        live.update(Text("\n", no_wrap=True, overflow="ellipsis").join(lines), refresh=True)

    live = Live(console=_console, auto_refresh=False, transient=True)
    with live if is_terminal() else nullcontext():
        yield replace


def _cell(value: object) -> Text:
    """A failed job's reason ends in a traceback or in output, which a table cannot show legibly."""
    if value is None or isinstance(value, Text):
        return text(value)
    return text(views.headline(str(value)))


def _fit_widths(widths: list[int], room: int, uncut: Sequence[int]) -> list[int]:
    """The widths under the highest cap at which they fit, or else under the lowest cap."""

    def capped(cap: int) -> list[int]:
        return [
            width if column in uncut else min(width, cap) for column, width in enumerate(widths)
        ]

    for cap in range(room, _NARROWEST_COLUMN, -1):
        if sum(capped(cap)) <= room:
            return capped(cap)
    return capped(_NARROWEST_COLUMN)


def some_of(ids: Sequence[str], most: int) -> str:
    """The first ids, and how many more there are."""
    more = f" +{len(ids) - most:,}" if len(ids) > most else ""
    return ", ".join(ids[:most]) + more
