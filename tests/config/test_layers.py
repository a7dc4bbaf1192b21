import pytest
from pydantic import Field

from horl_hpc.config.base import Count, FilePath, Positive, Settings
from horl_hpc.config.layers import merged, read_layers, validated
from horl_hpc.config.yaml_files import parse_override
from horl_hpc.errors import InputError


class Train(Settings):
    epochs: Count = 1
    lr: Positive = 0.1


class Schema(Settings):
    root: FilePath
    train: Train = Train()
    k: tuple[Count, ...] = (10,)
    stages: dict[str, Train] = Field(default_factory=dict)


def load(folder, files, *overrides):
    """The first of the files is the one that is named."""
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    layers = [*read_layers(str(folder / next(iter(files))), "configs"), *map(parse_override, overrides)]
    return validated(Schema, merged(layers), layers)


def test_later_layers_win_key_by_key_and_replace_lists_whole(tmp_path):
    files = {
        "top.yaml": "extends: more/middle.yaml\ntrain: {epochs: 3}\n",
        "more/middle.yaml": "extends: base.yaml\nk: [5]\n",
        "more/base.yaml": "root: /a\nk: [1, 2]\ntrain: {epochs: 2, lr: 1e-3}\n",
    }
    assert load(tmp_path, files) == Schema(root="/a", train=Train(epochs=3, lr=0.001), k=(5,))
    assert load(tmp_path, files, "train.epochs=4", "train.epochs=5").train == Train(epochs=5, lr=0.001)


def test_a_section_with_its_keys_commented_out_keeps_what_it_extends(tmp_path):
    files = {"top.yaml": "extends: base.yaml\ntrain:\n  # lr: 1\n", "base.yaml": "root: /a\ntrain: {epochs: 7}\n"}
    assert load(tmp_path, files).train.epochs == 7


def test_null_still_unsets_a_single_value():
    assert merged([parse_override("a.b=1"), parse_override("a.b=null")]) == {"a": {"b": None}}


def test_a_file_may_extend_a_shipped_name_in_any_spelling(tmp_path):
    (tmp_path / "mine.yaml").write_text("extends: Action-Genome\n")
    layers = read_layers(str(tmp_path / "mine.yaml"), "configs")
    assert [layer.shipped for layer in layers] == [True, False]
    assert merged(layers)["data"]["format"] == "action-genome"


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.yaml": "extends: a.yaml"}, "a.yaml, line 1: 'a.yaml' extends itself"),
        ({"a.yaml": "extends: b.yaml", "b.yaml": "\nextends: ./a.yaml"}, "b.yaml, line 2: './a.yaml' extends itself"),
        ({"a.yaml": "extends: dem"}, "a.yaml, line 1: 'dem' is neither a file nor a shipped name. Did you mean 'demo'"),
    ],
)
def test_a_broken_chain_is_named(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, files)


def test_all_problems_are_told_at_once_each_where_it_was_written(tmp_path):
    files = {"top.yaml": "extends: base.yaml\ntrain:\n  epoch: 3\n", "base.yaml": "train: {lr: 1}\nk: 10\n"}
    with pytest.raises(InputError) as raised:
        load(tmp_path, files, "train.lr=0", "stages.a.lrr=1")
    assert str(raised.value).replace(f"{tmp_path}/", "").splitlines() == [
        "the settings: root is not set. Add root=... to the command, or set it in the file.",
        "argument 'train.lr=0': train.lr is 0, but should be greater than 0.",
        "top.yaml, line 3: unknown key 'train.epoch'. Did you mean 'epochs'?",
        "base.yaml, line 2: k is 10, but should be a list, written [a, b].",
        "argument 'stages.a.lrr=1': unknown key 'stages.a.lrr'. Did you mean 'lr'?",
    ]


@pytest.mark.parametrize(
    "override", ["train.epochs=true", "train.epochs=2.5", "train.lr=0,1", "train.lr=1e999", "train=3", "root=''"]
)
def test_a_value_of_the_wrong_kind_is_not_converted(tmp_path, override):
    with pytest.raises(InputError, match=f"{override}.: {override.partition('=')[0]} is "):
        load(tmp_path, {"a.yaml": "root: /a"}, override)


@pytest.mark.parametrize("written", ["2024", "~/2024", "$SCRATCH/2024", "x/../2024"])
def test_paths_become_absolute(tmp_path, monkeypatch, written):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("SCRATCH", str(tmp_path))
    assert load(tmp_path, {"a.yaml": f"root: {written}"}).root == tmp_path / "2024"
