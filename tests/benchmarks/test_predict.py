from benchmarks import predict
from benchmarks.support.setup import Setup
from horl_hpc.distributed.world import World


def test_it_agrees_with_a_plain_loop_and_tells_the_share_outside_the_models(tmp_path):
    more = predict.measure(Setup(World(), tmp_path, tiny=True))["more"]
    alone, drawn = (more[name]["share_outside_the_models"] for name in ("graphs_alone", "with_pictures_and_mp4"))
    assert 0 < alone < drawn < 1
    assert more["long_video"]["time_ratio"] > 1
    assert 0.9 < more["long_video"]["memory_ratio"] < 1.5
