from tests.cli_support import Horl


def test_the_demo_learns_at_every_stage(tmp_path):
    horl = Horl(tmp_path)
    horl("run", "demo", "site.stages.default.cpus_per_task=1")
    detector, *rows = horl.json("report")
    recall = {(r["task"], r["model"]): r["value"] for r in rows if (r["metric"], r["k"]) == ("recall_by_frame", 10)}
    assert detector["value"] >= 0.5
    for task in ("predcls", "sgcls", "sgdet"):
        assert recall[task, "frequency"] < recall[task, "reldn"] < recall[task, "horl-tracks"] - 0.05 < 0.9
