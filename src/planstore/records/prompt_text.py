"""Lays out a prompt in Markdown: our headings over other people's text, cut to a size."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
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
    is_cut_last: bool = False


class _Room(NamedTuple):
    """How many passages of each section are shown, and how much of each."""

    passages: int
    length: int


class Section(NamedTuple):
    """Passages of one kind. When some must go, the first are kept, or else the last."""

    title: str
    passages: Sequence[Passage]
    keeps_last: bool = False

    def kept(self, usual: _Room, cut_last: _Room) -> list[tuple[Passage, int]]:
        """The passages that have room, each with its length."""
        order, kept = -1 if self.keeps_last else 1, []
        seen = Counter[bool]()
        for passage in self.passages[::order]:
            room = cut_last if passage.is_cut_last else usual
            seen[passage.is_cut_last] += 1
            if seen[passage.is_cut_last] <= room.passages:
                kept.append((passage, room.length))
        return kept[::order]


def name(text: str) -> str:
    """Somebody's name for a thing, as a code span that can stand in a heading."""
    shown = text if len(text) <= _LONGEST_NAME else f"{text[:_LONGEST_NAME]}…"
    one_line = _UNPRINTABLE.sub("\ufffd", " ".join(shown.splitlines()))
    ticks = _backticks_around(one_line, fewest=1)
    padding = " " if len(ticks) > 1 else ""
    return f"{ticks}{padding}{one_line}{padding}{ticks}"


def render(first: Passage, sections: Sequence[Section], max_chars: int) -> str:
    """The document. If it must be cut, the `first` passage may still take half of `max_chars`."""
    whole = _Room(max(len(section.passages) for section in sections), max_chars)

    def document(usual: _Room, cut_last: _Room) -> str:
        return _document(first, max(usual.length, max_chars // 2), sections, usual, cut_last)

    def most_room(within: Callable[[_Room], str]) -> _Room:
        def fits(passages: int, length: int) -> bool:
            return len(within(_Room(passages, length))) <= max_chars

        passages = _highest(0, whole.passages, lambda count: fits(count, _SHORTEST_TEXT))
        return _Room(passages, _highest(_SHORTEST_TEXT, max_chars, partial(fits, passages)))

    if len(text := document(whole, whole)) <= max_chars:
        return text
    cut_last = most_room(partial(document, _Room(0, _SHORTEST_TEXT)))
    text = document(most_room(lambda usual: document(usual, cut_last)), cut_last)
    if len(text) <= max_chars:
        return text
    return document(whole, whole)[: max_chars - len(_ALL_IS_CUT)] + _ALL_IS_CUT


def _highest(lowest: int, highest: int, passes: Callable[[int], bool]) -> int:
    """The highest number that passes, or else `lowest`."""
    higher = range(lowest + 1, highest + 1)
    return lowest + bisect_left(higher, True, key=lambda number: not passes(number))


def _document(
    first: Passage, first_length: int, sections: Sequence[Section], usual: _Room, cut_last: _Room
) -> str:
    blocks, cuts = [], []

    def add(passages: Sequence[tuple[Passage, int]], what: str) -> None:
        characters = 0
        for (heading, text, _), length in passages:
            shown = text[:length]
            characters += len(text) - len(shown)
            blocks.extend([heading, _quoted(shown if shown == text else f"{shown} […]")])
        if characters:
            cuts.append(f"{characters:,} characters of the {what}")

    add([(first, first_length)], "description")
    for section in sections:
        what, kept = section.title.lower(), section.kept(usual, cut_last)
        if len(kept) < len(section.passages):
            cuts.append(f"{len(section.passages) - len(kept):,} of the {what}")
        if kept:
            blocks.append(f"## {section.title}")
            add(kept, what)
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
