"""A file in which processes note what the store has acknowledged. It outlives their deaths."""

import json
import os
from collections import defaultdict


class Journal:
    def __init__(self, path):
        self.path = path
        self._file = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        os.close(self._file)

    def write(self, kind, *fields):
        # The first line break ends a line that a kill has cut short.
        os.write(self._file, f"\n{json.dumps([kind, *fields])};\n".encode())

    def read(self):
        """The entries of each kind."""
        entries = defaultdict(list)
        for line in self.path.read_text().splitlines():
            if line.endswith(";"):
                kind, *fields = json.loads(line[:-1])
                entries[kind].append(fields)
        return entries
