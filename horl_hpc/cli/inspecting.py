"""horl status, horl report"""

from pathlib import Path

import click

from horl_hpc.cli.options import json_option, out_option, print_json
from horl_hpc.config.names import HELD_OUT_SPLITS, Split


@click.command()
@click.argument("name", metavar="[RUN]", required=False)
@json_option
@out_option
def status(name: str | None, as_json: bool, out: Path) -> None:
    """Show the state of each stage. RUN is a run's name or `last`; by default, all runs."""
    from horl_hpc.cli.tables import print_status
    from horl_hpc.pipeline.states import Observer
    from horl_hpc.storage.runs import all_runs, find_run

    observer = Observer()
    runs = {run.name: observer.of_run(run) for run in ([find_run(out, name)] if name else all_runs(out))}
    if as_json:
        print_json(
            [
                {"run": run, "stage": s.folder.stage, "key": s.folder.key, "state": s.state, "job": s.job}
                | ({"error": s.error} if s.error else {})
                for run, statuses in runs.items()
                for s in statuses
            ]
        )
    elif runs:
        print_status(runs)
    else:
        click.echo(f"There are no runs in {out}.")


@click.command()
@click.argument("names", metavar="[RUN]...", nargs=-1)
@click.option("--split", default="test", show_default=True, type=click.Choice(HELD_OUT_SPLITS, case_sensitive=False))
@click.option("--videos", is_flag=True, help="Give each video's recall.")
@json_option
@out_option
def report(names: tuple[str, ...], split: Split, videos: bool, as_json: bool, out: Path) -> None:
    """Show AP50 and recall. RUN is a run's name or `last`; by default, all runs."""
    from horl_hpc.cli.tables import print_report
    from horl_hpc.pipeline import results
    from horl_hpc.storage.runs import all_runs, find_run

    runs = [find_run(out, name) for name in names] or all_runs(out)
    rows = [row for run in runs for row in (results.video_rows if videos else results.rows)(run, split)]
    if as_json:
        print_json(rows)
    elif rows:
        print_report(rows)
    else:
        click.echo(f"There are no results in {out} yet. `horl status` shows what is on its way.")
