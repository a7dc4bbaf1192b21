"""What a frame model takes from outside its experiment, for the key of `relations`."""

from pathlib import Path

from horl_hpc.config.experiment import RelationsSettings
from horl_hpc.errors import InputError
from horl_hpc.models.relations import vg_mapping
from horl_hpc.pipeline.code import code_digest
from horl_hpc.pipeline.mapped_model import find_source, mapping_file, model_module, sees_pixels
from horl_hpc.storage.fingerprints import Fingerprints


def outside_inputs(settings: RelationsSettings, out: Path, fingerprints: Fingerprints, pixels: bool) -> dict[str, str]:
    files = {key: value for key, value in settings if isinstance(value, Path)}
    for key, file in files.items():
        if not file.is_file():
            raise InputError(f"relations.{key}: there is no file {file}. Check the path.")
    if not isinstance(settings, vg_mapping.Settings):
        return {"files": fingerprints.of(files)} if files else {}
    source = find_source(settings, out)
    if sees_pixels(source) and not pixels:
        raise InputError(
            f"The frame model of {source.name} looks at pixels, and this data set has no videos or frames. "
            "Add them, or set relations.source to a run that had none."
        )
    return {
        "files": fingerprints.of({"mapping": mapping_file(settings)}),
        "source": source.keys["relations"],
        "source_code": code_digest(model_module(source.config["relations"]["model"]).__name__),
    }
