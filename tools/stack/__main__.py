"""`python -m tools.stack VERB`: what each `make` target does. Options come from the environment."""

import signal
import sys

from tools.stack import targets
from tools.stack.shell import StackError

VERBS = {name.replace("_", "-"): getattr(targets, name) for name in targets.__all__}

if len(sys.argv) != 2 or sys.argv[1] not in VERBS:
    sys.exit(f"usage: python -m tools.stack {'|'.join(VERBS)}")
signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # So that cleanup runs.
try:
    VERBS[sys.argv[1]]()
except StackError as error:
    sys.exit(f"FAILED {error}")
