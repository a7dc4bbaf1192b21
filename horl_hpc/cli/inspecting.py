"""horl status, horl report"""

from pathlib import Path

import click

from horl_hpc.cli.options import json_option, out_option, print_json
from horl_hpc.config.names import HELD_OUT_SPLITS, Split


@click.command()
@click.argument("names", metavar="[RUN]...", nargs=-1)
@json_option
@out_option
def status(names: tuple[str, ...], as_json: bool, out: Path) -> None:
    """Show the state of each stage. RUN is a run, a sweep or `last`; by default, all runs."""
    from horl_hpc.cli.tables import print_status
    from horl_hpc.pipeline.states import Observer
    from horl_hpc.storage.runs import find_runs

    observer = Observer(patient=True)
    runs = {run.name: observer.of_run(run) for run in find_runs(out, names)}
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
    """Show AP50 and recall. RUN is a run, a sweep or `last`; by default, all runs."""
    from horl_hpc.cli.tables import print_report, print_standings
    from horl_hpc.pipeline import results
    from horl_hpc.pipeline.ranking import standings
    from horl_hpc.storage.runs import all_sweeps, find_runs

    runs = find_runs(out, names)
    rows = [row for run in runs for row in (results.video_rows if videos else results.rows)(run, split)]
    if as_json:
        print_json(rows)
    elif rows:
        print_report(rows)
        for sweep in (sweep for name, sweep in all_sweeps(out).items() if name in names or not names):
            print_standings(sweep, standings(sweep))
    else:
        click.echo(f"There are no results in {out} yet. `horl status` shows what is on its way.")
