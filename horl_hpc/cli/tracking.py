"""horl sync, horl ui"""

import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import click

from horl_hpc.cli.options import out_option
from horl_hpc.errors import HorlError

SECONDS_BETWEEN_SYNCS = 15


@click.command()
@click.option("--watch", is_flag=True, help="Keep syncing, for live curves, until interrupted.")
@out_option
def sync(watch: bool, out: Path) -> None:
    """Write all runs to MLflow. Doing so again duplicates nothing."""
    from horl_hpc.pipeline import sync as syncing
    from horl_hpc.storage.runs import find_run

    find_run(out, "last")
    syncing.sync(out)
    with suppress(KeyboardInterrupt):
        while watch:
            time.sleep(SECONDS_BETWEEN_SYNCS)
            syncing.try_sync(out)


@click.command()
@click.option("--port", default=5000, show_default=True, type=click.IntRange(1, 65535))
@out_option
def ui(port: int, out: Path) -> None:
    """Serve MLflow's pages on this machine's loopback address, and keep them up to date."""
    from horl_hpc.pipeline.sync import try_sync
    from horl_hpc.storage.runs import find_run
    from horl_hpc.tracking.mlflow_store import server_command

    find_run(out, "last")
    try_sync(out)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # so that the server ends with us
    with subprocess.Popen(server_command(out, port), cwd=out) as server, suppress(KeyboardInterrupt):
        click.echo(f"MLflow is starting at http://127.0.0.1:{port}. Press Ctrl-C to stop.")
        try:
            while server.poll() is None:
                with suppress(subprocess.TimeoutExpired):
                    server.wait(SECONDS_BETWEEN_SYNCS)
                try_sync(out)
        finally:
            server.terminate()
        raise HorlError(f"The MLflow server stopped. If port {port} is taken, give another with --port.")
