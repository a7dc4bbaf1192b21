"""Frames as PNG files from FFmpeg, and how close other pixels come to them."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from horl_hpc.errors import InputError
from horl_hpc.structures.graphs import Graphs


def dump_all(root: Path, truth: Graphs, to: Path) -> list[Path]:
    """As Action Genome's dump_frames.py: write every frame, then delete those without labels."""
    kept = []
    for clip in truth.clips():
        files = _ffmpeg(root / "videos" / clip.videos[0], to)
        kept += [files[number - 1] for number in clip.frames]
        for file in set(files).difference(kept):
            file.unlink()
    return kept


def dump_selected(root: Path, truth: Graphs, to: Path) -> list[Path]:
    """Write only the labelled frames, and stop after the last."""
    kept = []
    for clip in truth.clips():
        wanted = "+".join(f"eq(n,{number - 1})" for number in clip.frames)
        options = "-vf", f"select='{wanted}'", "-vsync", "0", "-frames:v", str(len(clip))
        kept += _ffmpeg(root / "videos" / clip.videos[0], to, *options)
    return kept


def psnr(first: ArrayLike, second: ArrayLike) -> float:
    """In dB, of values from 0 to 255. Equal pictures get 100."""
    error = np.square(np.subtract(first, second, dtype=np.float64)).mean()
    return float(-10 * np.log10(max(error / 255**2, 1e-10)))


def _ffmpeg(video: Path, to: Path, *options: str) -> list[Path]:
    if not shutil.which("ffmpeg"):
        raise InputError("This benchmark's baseline is the ffmpeg program, which is not on the PATH. Install it.")
    folder = to / video.name
    folder.mkdir(parents=True, exist_ok=True)
    # One thread, like ours: more would only add CPU time.
    command = ["ffmpeg", "-nostdin", "-loglevel", "error", "-threads", "1", "-i", video, "-threads", "1", *options]
    subprocess.run([*command, folder / "%06d.png"], check=True)
    return sorted(folder.iterdir())
