"""Finds each video's pixels: a file in videos/, or a folder of numbered frames in frames/."""

from pathlib import Path

from horl_hpc.errors import InputError

VIDEO_SUFFIXES = (".mp4", ".mov", ".mkv", ".avi", ".webm")
IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg")


class Media:
    """A video goes by its file or folder name, with or without a suffix such as .mp4. A folder wins."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._folders = [path for path in _listing(root / "frames") if path.is_dir()]
        self._files = [path for path in _listing(root / "videos") if path.suffix.lower() in VIDEO_SUFFIXES]
        self._by_name = {_bare(path.name): path for path in self._files + self._folders}
        self.present = (root / "videos").is_dir() or (root / "frames").is_dir()

    def find(self, video: str) -> Path | None:
        """None only if the data set has no pixels at all."""
        if self.present and _bare(video) not in self._by_name:
            raise InputError(
                f"{self._root}: video {video} is annotated, but is neither a file in videos/ nor a folder "
                "in frames/. Add it, or take it out of the annotations."
            )
        return self._by_name.get(_bare(video))

    def files(self, frames: dict[str, list[int]] | None = None) -> dict[str, Path]:
        """The files that hold these videos' frames; by default, all of them."""
        found = []
        wanted = None if frames is None else {_bare(video): set(numbers) for video, numbers in frames.items()}
        for video, path in self._by_name.items():
            if wanted is None or video in wanted:
                numbered = numbered_frames(path) if path.is_dir() else {}
                found += [file for n, file in numbered.items() if wanted is None or n in wanted[video]]
                found += [] if path.is_dir() else [path]
        return {str(file.relative_to(self._root)): file for file in found}


def numbered_frames(folder: Path) -> dict[int, Path]:
    return {
        int(file.stem): file
        for file in _listing(folder)
        if file.stem.isdecimal() and file.suffix.lower() in IMAGE_SUFFIXES
    }


def _listing(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.name[0] != ".") if folder.is_dir() else []


def _bare(name: str) -> str:
    return name.rpartition(".")[0] if name.lower().endswith(VIDEO_SUFFIXES) else name
