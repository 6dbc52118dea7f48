"""An agent for the demo. It writes the file that its task's check looks for, and runs nothing.

Its argument names a file. The one agent that finds that file renames it, and hangs.
"""

import os
import re
import signal
import sys
import time
from pathlib import Path

signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # End quietly if nobody reads the answer.
order_to_hang, prompt = Path(sys.argv[1]), sys.stdin.buffer.read()
if not prompt:
    sys.exit("The supervisor died before it sent a prompt")
try:
    order_to_hang.rename(order_to_hang.with_name(f"{os.getpid()}.hanging"))
except FileNotFoundError:
    time.sleep(0.1)
else:
    time.sleep(120)
file = re.search(rb"pretend-work-\d+\.txt", prompt)[0].decode()
Path(file).write_text(f"I read a prompt of {len(prompt)} bytes\n")
print(f"I wrote {file}")
