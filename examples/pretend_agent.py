#!/usr/bin/env python3
"""An agent for cookbook.md that needs no key. It slips once, and has a conflict to resolve."""

import re
import sys
import time
from pathlib import Path

prompt, index = sys.stdin.read(), Path("index.md")
name = re.search(r"Write (\w+)\.md", prompt)[1]
is_first_try = "## Earlier attempts" not in prompt
time.sleep({"soup": 1.2, "salad": 2.5}.get(name, 0.3))

lines = index.read_text().splitlines() if index.exists() else []
if "list it in index.md" in prompt.partition("\n##")[0]:
    entries = {line for line in lines if line.startswith("- ")} | {f"- {name}"}
    index.write_text("".join(f"{entry}\n" for entry in sorted(entries)))
heading = "Ingrediants" if name == "bread" and is_first_try else "Ingredients"
Path(f"{name}.md").write_text(f"# {name.title()}\n\n## {heading}\n")
print(f"I wrote {name}.md")
