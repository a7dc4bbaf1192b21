"""Generated H.264 videos that cost about as much to store and decode as those of Charades."""

from pathlib import Path

import av
import numpy as np
from numpy.typing import NDArray

from benchmarks.support.scenes import HEIGHT, WIDTH

SHAKE = 12  # pixels by which the camera strays


def write_video(file: Path, frame_count: int, rng: np.random.Generator, rate: int = 30) -> None:
    """A hand-held view of a textured room, with sensor noise and a figure that walks through it."""
    room, figure = _texture(HEIGHT + 2 * SHAKE, WIDTH + 2 * SHAKE, rng), _texture(200, 90, rng)
    grain = rng.normal(0, 1.5, (2 * HEIGHT, WIDTH, 1)).round().astype(np.int16)
    with av.open(file, "w") as container:
        stream = container.add_stream("libx264", rate=rate, options={"preset": "veryfast", "crf": "20"})
        stream.width, stream.height = WIDTH, HEIGHT
        for number in range(frame_count):
            top, left, walked = ((1 + np.sin(number / np.array([23, 31, 67]))) * [SHAKE, SHAKE, 190]).astype(int)
            pixels = room[top : top + HEIGHT, left : left + WIDTH].copy()
            pixels[50:250, walked : walked + 90] = figure
            pixels += grain[rng.integers(HEIGHT) :][:HEIGHT]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels.clip(0, 255).astype(np.uint8), "rgb24")))
        container.mux(stream.encode())


def _texture(height: int, width: int, rng: np.random.Generator) -> NDArray[np.int16]:
    """Noise whose amplitude falls with its frequency, as a photograph's does. Colour varies less than brightness."""
    frequencies = np.hypot(np.fft.fftfreq(height)[:, None], np.fft.rfftfreq(width)).clip(min=1 / width)
    planes = np.fft.irfft2(np.fft.rfft2(rng.normal(size=(4, height, width))) / frequencies**1.8, (height, width))
    planes = np.moveaxis(planes / planes.std(), 0, 2)
    return (120 + 45 * planes[..., :1] + 12 * planes[..., 1:]).astype(np.int16)
