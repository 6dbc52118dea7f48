"""How Markdown plans number their steps, for a sync to notice when the numbers have moved."""

import re

_NUMBERED = re.compile(r"(T|step-|phase-)?\d+(\.\d+)*(-\d+)?")


class MarkdownNumbering:
    """A `Numbering`. It needs no Markdown parser, since any list of tasks may have such ids."""

    def is_numbered(self, id: str) -> bool:
        """Ids such as 3, 2.1, step-4 and T012."""
        return _NUMBERED.fullmatch(id) is not None

    def is_written_by_author(self, id: str) -> bool:
        """Ids such as T012. The others may only be positions."""
        return id.startswith("T")

    def context(self, input: object) -> tuple[str, str]:
        """A step's headings and detail."""
        found = input if isinstance(input, dict) else {}
        return str(found.get("heading_path")), str(found.get("detail"))

    def how_to_pin(self, id: str) -> str:
        """The two ways to write an id."""
        first_word = f"{id}." if id.isdigit() else id
        return (
            f'keep that step\'s wording, and give it {{"id": "{id}"}} in a ralph-task block, '
            f"or {first_word} after its checkbox"
        )
