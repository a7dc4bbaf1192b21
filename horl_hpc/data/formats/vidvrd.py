"""ImageNet-VidVRD, as a folder or a zip file, with detected tracks where there are any."""

from pathlib import Path

from horl_hpc.data.dataset import DataSet, Survey
from horl_hpc.data.tracked_videos import Layout, TrackedSettings

LAYOUT = Layout(
    folders={"train": "train", "test": "test"},  # a split in a video's id is ImageNet's
    tracks="test_object_trajectories_meta.json*",
    remedy="data.root should be VidVRD's zip file, or the folder that holds its train/ and test/.",
)

Settings = TrackedSettings


def survey(settings: Settings) -> Survey:
    return LAYOUT.survey(settings)


def read(settings: Settings, scratch: Path) -> DataSet:
    return LAYOUT.read(settings)
