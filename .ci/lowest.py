"""Prints a pin for the lowest version of each dependency that users may install."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
extras = [names for extra, names in project["optional-dependencies"].items() if extra != "dev"]
for requirements in (project["dependencies"], *extras):
    for requirement in requirements:
        if floor := re.match(r"(.+?)>=([\d.]+)", requirement):
            print(f"{floor[1]}=={floor[2]}")
