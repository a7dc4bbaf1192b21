import pytest

from horl_hpc.errors import InputError
from horl_hpc.predicting.output import Output


def test_a_folder_that_happens_to_be_called_unfinished_is_not_taken_over(tmp_path):
    output = Output(tmp_path)
    output.unfinished.mkdir()
    for left_by_a_kill in ("lock", ".request.json.0a1b2c3d.tmp"):
        (output.unfinished / left_by_a_kill).touch()
    output.check_free({"digest": "a"})
    (output.unfinished / "holiday.mp4").touch()
    with pytest.raises(InputError, match="unfinished: holds other files"), output.claimed({"digest": "a"}):
        pass
