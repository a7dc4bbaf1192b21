"""`prepare` against FFmpeg writing PNG files, in CPU time."""

import io
from collections.abc import Iterable
from pathlib import Path
from statistics import fmean

from PIL import Image

from benchmarks.support.corpus import Corpus
from benchmarks.support.dumps import dump_all, dump_selected, psnr
from benchmarks.support.setup import Setup
from benchmarks.support.timing import Record, compared, cpu_seconds, rates, require_agreement
from horl_hpc.storage.shards import ImageReader, read_graphs
from horl_hpc.storage.stage_folder import StageFolder

UNIT = "labelled frames/s"
SAME_FRAME_DB = 38


def measure(setup: Setup) -> Record:
    frames, stride = setup.pick(tiny=(2, 3), cpu=(24, 30))
    corpus = Corpus(setup, frames=frames, stride=stride, real_root=setup.root)
    stored = corpus.prepare()
    truth = read_graphs(stored.shards(), "truth")
    sides = {
        "ours": corpus.prepare,
        "dump": lambda: dump_all(corpus.root, truth, setup.scratch / "all"),
        "select": lambda: dump_selected(corpus.root, truth, setup.scratch / "selected"),
        "lossless": lambda: corpus.prepare("png"),
    }
    files = sides["dump"]()
    same_files = list(map(Path.read_bytes, files)) == list(map(Path.read_bytes, sides["select"]()))
    require_agreement(same_files, "FFmpeg's dump and its select filter give different frames")
    lossy, lossless = _psnrs(stored, files), _psnrs(corpus.prepare("png"), files)
    require_agreement(min(lossy + lossless) > SAME_FRAME_DB, f"a frame has a PSNR of {min(lossy + lossless):.1f} dB")

    speed = rates(sides, len(truth), setup.pick(tiny=1, cpu=2), cpu_seconds, warm_up=False)
    more = {
        "select": compared(speed["ours"], speed["select"], UNIT),
        "lossless": compared(speed["lossless"], speed["dump"], UNIT) | {"lowest_psnr_db": min(lossless)},
        "share_of_png_bytes": _bytes(stored.shards()) / _bytes(files),
        "png_bytes_per_frame": _bytes(files) // len(files),
        "mean_psnr_db": fmean(lossy),
        "lowest_psnr_db": min(lossy),
        "frames": len(truth),
    }
    return compared(speed["ours"], speed["dump"], UNIT) | {"more": more}


def _psnrs(stored: StageFolder, files: list[Path]) -> list[float]:
    images = ImageReader(stored.shards())
    return [psnr(Image.open(io.BytesIO(images[row])), Image.open(file)) for row, file in enumerate(files)]


def _bytes(files: Iterable[Path]) -> int:
    return sum(file.stat().st_size for file in files)
