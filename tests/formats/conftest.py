import json

import pytest

from planstore.formats import read_plan


@pytest.fixture
def read(tmp_path):
    """Read text, or an object as JSON, from a file."""

    def read_content(content, **options):
        file = tmp_path / "plan"
        file.write_text(content if isinstance(content, str) else json.dumps(content, indent=1))
        return read_plan(file, **options)

    return read_content
