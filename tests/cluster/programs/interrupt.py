# SPDX-License-Identifier: GPL-2.0-or-later
"""interrupt.py COUNT COMMAND...

Runs srun on a terminal. Once it has shown "up" COUNT times, types Ctrl-C until it gives in. Prints
what the terminal showed.
"""

import os
import pty
import sys

pid, terminal = pty.fork()
if pid == 0:
    os.execvp(sys.argv[2], sys.argv[2:])

shown = b""
while shown.count(b"up\r") < int(sys.argv[1]):
    shown += os.read(terminal, 4096)
os.write(terminal, b"\3")
typed = 1
try:
    while chunk := os.read(terminal, 4096):
        shown += chunk
        if shown.count(b"one more within 1 sec") == typed:
            os.write(terminal, b"\3")
            typed += 1
except OSError:
    pass
os.waitpid(pid, 0)
sys.stdout.buffer.write(shown)
