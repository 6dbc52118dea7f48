"""Lays out a prompt in Markdown: our headings over other people's text, cut to a size."""

import re
from bisect import bisect_left
from collections.abc import Callable, Sequence
from typing import NamedTuple

FEWEST_CHARS = 20

#: A passage is left out rather than made shorter than this.
_SHORTEST_TEXT = 200
_LONGEST_NAME = 300
_ALL_IS_CUT = "\n\n[Cut to fit.]"
# What a terminal acts on, or UTF-8 cannot hold. Line breaks are gone by then.
_UNPRINTABLE = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\ud800-\udfff]")


class Passage(NamedTuple):
    """A heading of ours on one line, and somebody's text."""

    heading: str
    text: str


class Section(NamedTuple):
    """Passages of one kind. When some must go, the first are kept, or else the last."""

    title: str
    passages: Sequence[Passage]
    keeps_last: bool = False

    def kept(self, most: int) -> Sequence[Passage]:
        """Up to `most` of the passages."""
        left_out = max(len(self.passages) - most, 0)
        return self.passages[left_out:] if self.keeps_last else self.passages[:most]


def name(text: str) -> str:
    """Somebody's name for a thing, as a code span that can stand in a heading."""
    shown = text if len(text) <= _LONGEST_NAME else f"{text[:_LONGEST_NAME]}…"
    one_line = _UNPRINTABLE.sub("\ufffd", " ".join(shown.splitlines()))
    ticks = _backticks_around(one_line, fewest=1)
    padding = " " if len(ticks) > 1 else ""
    return f"{ticks}{padding}{one_line}{padding}{ticks}"


def render(first: Passage, sections: Sequence[Section], max_chars: int | None) -> str:
    """The document. If it must be cut, the `first` passage may still take half of `max_chars`."""
    most_passages = max(len(section.passages) for section in sections)
    whole = _document(first, None, sections, most_passages, None)
    if max_chars is None or len(whole) <= max_chars:
        return whole

    def cut(passages: int, length: int) -> str:
        return _document(first, max(length, max_chars // 2), sections, passages, length)

    def fits(text: str) -> bool:
        return len(text) <= max_chars

    passages = _highest(0, most_passages, lambda count: fits(cut(count, _SHORTEST_TEXT)))
    length = _highest(_SHORTEST_TEXT, max_chars, lambda length: fits(cut(passages, length)))
    text = cut(passages, length)
    return text if fits(text) else whole[: max_chars - len(_ALL_IS_CUT)] + _ALL_IS_CUT


def _highest(lowest: int, highest: int, passes: Callable[[int], bool]) -> int:
    """The highest number that passes, or else `lowest`."""
    higher = range(lowest + 1, highest + 1)
    return lowest + bisect_left(higher, True, key=lambda number: not passes(number))


def _document(
    first: Passage,
    first_length: int | None,
    sections: Sequence[Section],
    most_passages: int,
    length: int | None,
) -> str:
    blocks, cuts = [], []

    def add(passages: Sequence[Passage], length: int | None, what: str) -> None:
        characters = 0
        for heading, text in passages:
            shown = text[:length]
            characters += len(text) - len(shown)
            blocks.extend([heading, _quoted(shown if shown == text else f"{shown} […]")])
        if characters:
            cuts.append(f"{characters:,} characters of the {what}")

    add([first], first_length, "description")
    for section in sections:
        what, kept = section.title.lower(), section.kept(most_passages)
        if len(kept) < len(section.passages):
            cuts.append(f"{len(section.passages) - len(kept):,} of the {what}")
        if kept:
            blocks.append(f"## {section.title}")
            add(kept, length, what)
    if cuts:
        blocks.append(f"[Cut to fit: {'; '.join(cuts)}.]")
    return "\n\n".join(filter(None, blocks))


def _quoted(text: str) -> str:
    """A block quote. Unless the text is plain prose, it is also fenced, so that none is markup."""
    lines = [_UNPRINTABLE.sub("\ufffd", line) for line in text.splitlines()]
    if "<" in text or not all(line[0].isalpha() for line in lines if line):
        fence = _backticks_around(text, fewest=3)
        lines = [fence, *lines, fence]
    return "\n".join(f"> {line}" if line else ">" for line in lines)


def _backticks_around(text: str, fewest: int) -> str:
    return "`" * max([fewest, *(len(run) + 1 for run in re.findall("`+", text))])
