"""Drives the `horl` command as a user does, in processes of its own."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import quote

import torch
from safetensors.torch import load_file

from tests.support import ROOT

TINY = ROOT / "tests" / "tools" / "tiny.yaml"
TEST_SITE = ROOT / "tests" / "tools" / "test-site.yaml"
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "MLFLOW_TRACKING_URI"} | {
    "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    "OMP_NUM_THREADS": "1",
}


class Horl:
    """`prefix` is a command to run under, such as one that enters the test cluster."""

    def __init__(self, out, prefix=(), environment=None):
        self.out, self.prefix, self.environment = Path(out), list(prefix), ENVIRONMENT | (environment or {})

    def command(self, *arguments):
        return [*self.prefix, sys.executable, "-P", "-m", "horl_hpc", *map(str, arguments), "--out", str(self.out)]

    def __call__(self, *arguments, expect=0):
        done = subprocess.run(self.command(*arguments), capture_output=True, text=True, env=self.environment)
        assert done.returncode == expect, done.stdout + done.stderr
        assert "Traceback" not in done.stderr
        return done

    def start(self, *arguments):
        return subprocess.Popen(
            self.command(*arguments), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=self.environment
        )

    def json(self, *arguments):
        return json.loads(self(*arguments, "--json").stdout)

    def status(self, run="last"):
        return {row["stage"]: row for row in self.json("status", run)}

    def states(self, run="last"):
        return [row["state"] for row in self.json("status", run)]

    def folder(self, stage, run="last"):
        return self.out / "stages" / f"{stage}-{self.status(run)[stage]['key']}"

    def mlflow(self, uri=None):
        """A client, and all the runs in its store."""
        os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
        from mlflow import MlflowClient

        client = MlflowClient(uri or f"sqlite:///{quote(str(self.out))}/mlflow.db")
        return client, client.search_runs([experiment.experiment_id for experiment in client.search_experiments()])


def eventually(condition, seconds=120, pause=0.05):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(pause)
    return result


def assert_same_results(first, second):
    """Every trained weight, bit for bit, and every reported number."""
    for stage in {"detector", "relations", "temporal"} & first.status().keys():
        ours, theirs = (sorted(horl.folder(stage).glob("result/**/best.safetensors")) for horl in (first, second))
        assert ours
        for one, other in zip(ours, theirs, strict=True):
            torch.testing.assert_close(load_file(one), load_file(other), atol=0, rtol=0)
    rows = [[row | {"run": None} for row in horl.json("report", "last")] for horl in (first, second)]
    assert rows[0] == rows[1] != []
