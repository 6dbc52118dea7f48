"""Sphinx's settings for the reference, which `make docs` builds."""

import sys
from importlib import metadata
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent))

project = "planstore"
release = metadata.version("planstore")
extensions = ["sphinx.ext.autodoc", "sphinx.ext.napoleon", "planstore_docs"]
default_role = "literal"

autodoc_member_order = "bysource"
autodoc_inherit_docstrings = False
napoleon_use_param = False  # It would repeat a line that is about two arguments.

maximum_signature_line_length = 80
python_display_short_literal_types = True
toc_object_entries_show_parents = "hide"

# A type that has no entry is an error, unless it is Python's or a dependency's.
nitpicky = True
nitpick_ignore_regex = [
    ("py:obj", ".*"),  # A word in backticks is a link only if it has an entry.
    ("py:.*", r"(builtins|collections|contextlib|datetime|decimal|os|pathlib|types|typing)\..*"),
    ("py:.*", r"(starlette|subprocess|threading)\..*"),
    ("py:.*", r"sqlalchemy\..*|ImportError|Exception|ValueError|LookupError|(.*\.)?T"),
]

html_theme = "furo"
html_title = f"planstore {release} reference"
html_copy_source = False
html_domain_indices = False
html_show_copyright = False
