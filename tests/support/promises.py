"""What a release has promised, which is the surface that its docs show, and what breaks that."""

import re
from typing import NamedTuple

from markdown_it import MarkdownIt

#: A positional parameter whose name the manual does not show. Only its place is promised.
UNNAMED = "_"


class Break(NamedTuple):
    entry: str
    #: What the entry has lost, or None if all of it is gone.
    item: str | None


def breaks(promised, current):
    """What a program written against the `promised` surface would miss in the `current` one."""
    for entry, old in promised.items():
        if entry not in current:
            yield Break(entry, None)
        elif entry.startswith("parameters of"):
            yield from (Break(entry, item) for item in _broken_parameters(old, current[entry]))
        else:
            yield from (Break(entry, item) for item in old if item not in current[entry])


def is_announced(change, changelog):
    """Whether one point under the newest version's "Breaking" names what has changed."""
    newest = re.split(r"^## .*", changelog, flags=re.MULTILINE)[1]
    breaking = "".join(
        re.findall(r"^### Breaking.*?(?=^### |\Z)", newest, re.DOTALL | re.MULTILINE)
    )
    names = set() if change.item is None else {_name(change.item)} - {UNNAMED}
    if change.item is None or change.entry.startswith(("parameters of", "keys of")):
        names.add(_owner(change.entry))
    return any(names <= _words(_code(point)) for point in breaking.split("\n- "))


def _code(markdown):
    tokens = (each for block in MarkdownIt().parse(markdown) for each in block.children or [block])
    return "\n".join(token.content for token in tokens if token.type in ("fence", "code_inline"))


def _words(code):
    """A flag or a command such as `send-back` is one word, and so is each of its parts."""
    return {*re.findall(r"\w+", code), *re.findall(r"[\w-]+", code)}


def _owner(entry):
    """Such as "next" for "parameters of store.claims.next", or a command's last word."""
    return re.findall(r"(?<![\w-])\w[\w-]*", entry)[-1]


def _name(item):
    """Such as "wait" for "wait=0", or "slug" for ".plans[].slug: str"."""
    return (re.findall(r"[\w-]+", re.split("[=:]", item)[0]) or [UNNAMED])[-1]


def _unnamed(item):
    return re.sub(r"^\w+", UNNAMED, item)


def _broken_parameters(old, new):
    old_star, new_star = old.index("*"), new.index("*")
    for place, item in enumerate(old[:old_star]):
        now = new[min(place, new_star)]
        now = now if "=" in item else now.partition("=")[0]  # It may have become optional.
        if place >= new_star or item not in (now, _unnamed(now)):
            yield item
    kept = {*new, *(item.partition("=")[0] for item in new)}
    yield from (item for item in old[old_star:] if item not in kept)
    added = (item for item in new[min(old_star, new_star) :] if item not in old)
    yield from (item for item in added if "=" not in item)  # New, and required.
