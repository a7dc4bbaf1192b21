"""On PYTHONPATH, lets a test kill a process in the middle of a write.

If the file named by $FAULT_FILE holds a pattern, the first process to flush a file that matches it loses the
second half of that file and gets SIGKILL.
"""

import fnmatch
import os
import signal
from pathlib import Path

_fsync = os.fsync


def _fsync_or_die(descriptor):
    order, written = Path(os.environ["FAULT_FILE"]), Path(f"/proc/self/fd/{descriptor}").resolve()
    if order.exists() and fnmatch.fnmatch(str(written), order.read_text()):
        order.unlink()
        os.truncate(written, written.stat().st_size // 2)
        os.kill(os.getpid(), signal.SIGKILL)
    _fsync(descriptor)


os.fsync = _fsync_or_die
