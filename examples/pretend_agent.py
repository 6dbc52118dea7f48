"""An agent for the demo. It reads its prompt, sleeps and answers. It never runs a command.

Its argument names a file. The one agent that finds that file renames it, and hangs.
"""

import os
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
print(f"I read a prompt of {len(prompt)} bytes")
