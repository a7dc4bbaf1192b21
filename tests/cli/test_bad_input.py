import pytest
from click.testing import CliRunner

from horl_hpc.cli.main import main
from tests.cli_support import TINY

PRETRAINED = ["detector.width=64", "data.train_videos=2"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["run", "dmeo"], "Did you mean 'demo'?"),
        (["run", "demo", "detector.trian.lr=1"], "unknown key 'detector.trian'. Did you mean 'train'?"),
        (["run", "demo", "temporal.model=horl"], "temporal.model 'horl' is unknown"),
        (["run", "demo", "temporal.model=smoothing", "temporal.hidden=8"], "unknown key 'temporal.hidden'"),
        (["run", "demo", "detector.train.epochs=0"], "greater than 0"),
        (["run", "demo", "lr"], "expected key=value"),
        (["run", "demo", "name=../up"], "should name a folder"),
        (["run", "demo", "detector.weights=imagenet"], "detector.width=64"),
        (["run", "demo", "detector.weights=/no/such.pth"], "there is no file /no/such.pth"),
        (["run", TINY, *PRETRAINED, f"detector.weights={TINY}"], "cannot be read as weights"),
        (["run", "action_genome"], "data.root is not set"),
        (["run", "action_genome", "data.root=/no/such"], "/no/such/annotations"),
        (["run", "demo", "site.stages.detectr.nodes=2"], "site.stages.detectr"),
        (["run", "demo", "site.stages.default.time=720"], "should be a duration such as 12:00:00"),
        (["run", "demo", "site.sbatch.array=1-9"], "horl sets array itself"),
        (["run", "demo", 'site.sbatch.comment="a\\nb"'], "one line of text"),
        (["run", "demo", "site.tracking_uri=http://me:secret@127.0.0.1"], "MLFLOW_TRACKING_USERNAME"),
        (["run", "demo", "site.device=cuda", "site.stages.default.gpus_per_node=99"], "GPUs"),
        (["run", TINY, "evaluate.protocols=[sttran-with]", "--dry-run"], "evaluate.protocols"),
        (["run", "demo", "reuse=demo-1/detector"], "holds no runs"),
        (["sweep", "demo"], "nothing to sweep"),
        (["sweep", "demo", "temporal.hidden=8,-1"], "temporal.hidden is -1"),
        (["sweep", "demo", "seed=0,1,"], "stray comma"),
        (["sweep", "demo", "site.device=cpu,cuda"], "cannot be swept"),
        (["status", "demo-1"], "holds no runs"),
        (["logs"], "holds no runs"),
    ],
)
def test_bad_input_gets_one_message_and_starts_nothing(tmp_path, arguments, words):
    result = CliRunner().invoke(main, [*map(str, arguments), "--out", str(tmp_path)], catch_exceptions=False)
    assert (result.exit_code, result.stdout) == (2, "")
    assert words in result.stderr
    assert "secret" not in result.stderr
    assert not [file for file in tmp_path.rglob("*") if file.is_file() and file.suffix != ".lock"]
