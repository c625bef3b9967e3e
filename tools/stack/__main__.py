"""`python -m tools.stack TARGET` runs one `make` target. Options come from environment variables."""

import signal
import sys

from tools.stack import targets
from tools.stack.shell import StackError

TARGETS = {name.replace("_", "-"): getattr(targets, name) for name in targets.__all__}

if len(sys.argv) != 2 or sys.argv[1] not in TARGETS:
    sys.exit(f"usage: python -m tools.stack {'|'.join(TARGETS)}")
signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # An exit lets the `finally` blocks run.
try:
    TARGETS[sys.argv[1]]()
except StackError as error:
    sys.exit(f"FAILED {error}")
