"""Slugs, by which people name plans."""

import re
import unicodedata

_LONGEST_SLUG = 80


def slugify(title: str) -> str:
    """Words joined by hyphens. Latin letters lose their accents, and other scripts are kept."""
    letters = []
    for letter in unicodedata.normalize("NFKC", title).casefold():
        base = unicodedata.normalize("NFD", letter)[0]
        in_word = letter.isalnum() or unicodedata.category(letter) in ("Mc", "Mn")
        if "\ufe00" <= letter <= "\ufe0f" or not in_word:  # Those select an emoji's style.
            base = letter = " "
        letters.append(base if base.isascii() else letter)
    return re.sub(" +", "-", "".join(letters).strip())[:_LONGEST_SLUG].strip("-") or "plan"
