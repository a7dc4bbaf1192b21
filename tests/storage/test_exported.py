import huggingface_hub.constants
import pytest

from horl_hpc.errors import InputError
from horl_hpc.storage.exported import locate


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """An offline Hugging Face cache that holds the repository lab/kitchen."""
    repository, commit = tmp_path / "hub" / "models--lab--kitchen", "a" * 40
    for name, text in {"refs/main": commit, f"snapshots/{commit}/model.json": "{}"}.items():
        (repository / name).parent.mkdir(parents=True)
        (repository / name).write_text(text)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.chdir(tmp_path)
    return repository / "snapshots" / commit


def test_a_folder_wins_over_a_repository_of_its_name(hub, tmp_path):
    assert locate("lab/kitchen") == hub
    (tmp_path / "lab/kitchen").mkdir(parents=True)
    with pytest.raises(InputError, match=r"has no model\.json"):
        locate("lab/kitchen")
    (tmp_path / "lab/kitchen/model.json").write_text("{}")
    assert locate("lab/kitchen") == tmp_path / "lab/kitchen"


@pytest.mark.parametrize(("name", "cause"), [("lab/garden", "could not be downloaded"), ("./garden", "does not exist")])
def test_a_name_that_leads_nowhere_is_refused(hub, name, cause):
    with pytest.raises(InputError, match=cause):
        locate(name)
