"""horl run"""

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

import click

from horl_hpc.cli.options import out_option
from horl_hpc.config.names import STAGES, Stage

if TYPE_CHECKING:
    from horl_hpc.pipeline.launch import Launch


@click.command()
@click.argument("config")
@click.argument("overrides", nargs=-1, metavar="[KEY=VALUE]...")
@click.option("--site", default="local", show_default=True, help="A site profile: a path or a shipped name.")
@click.option("--until", default="evaluate", type=click.Choice(STAGES, case_sensitive=False), help="The last stage.")
@click.option("--wait", is_flag=True, help="Follow the submitted jobs to their end.")
@click.option("--dry-run", is_flag=True, help="Check the input and show the plan, but write and submit nothing.")
@click.option("--debug", is_flag=True, help="A few videos and steps, in this process, on one device.")
@out_option
def run(
    config: str, overrides: tuple[str, ...], site: str, until: Stage, wait: bool, dry_run: bool, debug: bool, out: Path
) -> None:
    """Run or submit the stages of an experiment that are missing.

    CONFIG is a path, or a shipped experiment: demo, action_genome or vidvrd.
    """
    from horl_hpc.cli.tables import print_report, print_status
    from horl_hpc.pipeline import experiments, results, waiting
    from horl_hpc.pipeline.launch import Launch
    from horl_hpc.pipeline.states import Observer
    from horl_hpc.pipeline.sync import try_sync
    from horl_hpc.progress import log

    experiment, profile = experiments.load(config, [*overrides, *["debug=true"] * debug], site, out)
    launch = Launch(experiment, profile.for_debugging() if experiment.debug else profile, out, until)
    if dry_run:
        _print_plan(launch)
        return
    if reused := [folder.stage for folder in launch.run.wanted if folder.done]:
        log.info("Reusing %s.", ", ".join(reused))
    if launch.site.scheduler == "local":
        launch.run_here()
    else:
        launch.submit()
        if launch.missing:
            print_status({launch.run.name: Observer().of_run(launch.run)})
            if not wait:
                return
            waiting.wait_for(launch.run)
    try_sync(out)
    waiting.raise_if_unfinished(launch.run)
    print_report(results.rows(launch.run, "test"))
    log.info("%s is done. `horl ui` shows its curves.", launch.run.name)


def _print_plan(launch: "Launch") -> None:
    missing = launch.missing
    if missing and missing[0].stage == "prepare":
        with tempfile.TemporaryDirectory() as scratch:
            launch.stage_in("prepare", Path(scratch))
    click.echo(f"{launch.run.name}, on {launch.site.scheduler}:")
    for folder in launch.run.wanted:
        click.echo(f"  {folder.stage:10} {folder.key}  {'to run' if folder in missing else 'reused'}")
    if launch.site.scheduler == "slurm":
        submissions = [launch.submission(folder) for folder in missing]
        for submission in submissions:
            click.echo(f"\n# ---- {submission.stage} ----\n{submission.script()}")
        click.echo(f"GPU hours requested: {sum(submission.gpu_hours for submission in submissions):g}")
