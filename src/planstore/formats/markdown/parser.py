"""The parser of Markdown's blocks, within limits that keep its time in proportion to the text."""

from collections import Counter

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.tree import SyntaxTreeNode as Node

from planstore.formats.findings import PlanSyntaxError
from planstore.formats.limits import MAX_MARKDOWN_TOKENS, MAX_NESTING


def blocks_of(body: str) -> list[Node]:
    """The outermost blocks."""
    tokens = _PARSER.parse(body + "\n", {"quotes_by_line": Counter[int]()})
    for token in tokens:
        if token.level >= MAX_NESTING - 1 and token.map:  # The parser would drop what is deeper.
            raise PlanSyntaxError(token.map[0] + 1, "this is nested too deep")
    return Node(tokens).children


def _count_quote(state: StateBlock, line: int, _end: int, _silent: bool) -> bool:
    """The parser asks if this line, which has no ">", ends a quote. It never does.

    Each quote reads ahead to the next blank line, so many with none between take squared time.
    """
    quotes = state.env["quotes_by_line"]
    quotes[line] += 1
    if quotes[line] > MAX_NESTING:
        raise PlanSyntaxError(line + 1, "too many quotes run on to here; put blank lines between")
    return False


def _count_blocks(state: StateBlock, line: int, _end: int, _silent: bool) -> bool:
    """The parser asks if a block begins here. One line can open dozens, which each take memory."""
    if len(state.tokens) > MAX_MARKDOWN_TOKENS:
        raise PlanSyntaxError(line + 1, "the plan has too many items and paragraphs; split it")
    return False


# With references on, "[approval]: why" would be a link's definition, and vanish.
_PARSER = MarkdownIt("commonmark", {"maxNesting": MAX_NESTING}).disable(["inline", "reference"])
_PARSER.block.ruler.push("count_quote", _count_quote, {"alt": ["blockquote"]})
_PARSER.block.ruler.before("table", "count_blocks", _count_blocks)
