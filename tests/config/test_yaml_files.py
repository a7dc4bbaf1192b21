import pytest

from horl_hpc.config.yaml_files import parse_override, read_layer
from horl_hpc.errors import InputError

BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))


def layer_of(folder, text):
    (folder / "c.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_layer(folder / "c.yaml")


@pytest.mark.parametrize(
    ("written", "value"),
    [
        *[(text, text) for text in ("12:00:00", "1-00:00:00", "010", "no", "on", "2024-01-02", "1e", "/a/b c")],
        *[("1e-3", 0.001), ("1E3", 1000.0), ("-.5", -0.5), ("2.", 2.0), ("+3", 3), ("0", 0), ("'7'", "7")],
        *[("True", True), ("false", False), ("null", None), ("", None), ("[10, a]", [10, "a"]), ("{b: 1}", {"b": 1})],
    ],
)
def test_a_value_means_the_same_in_a_file_and_an_override(tmp_path, written, value):
    for layer in (layer_of(tmp_path, f"a: {written}\n"), parse_override(f"a={written}")):
        assert (layer.values, type(layer.values["a"])) == ({"a": value}, type(value))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_keys_remember_their_line_however_the_file_was_saved(tmp_path, encoding, newline):
    layer = layer_of(tmp_path, "# Küche\n\na:\n  b: é\n".replace("\n", newline).encode(encoding))
    assert layer.values == {"a": {"b": "é"}}
    assert layer.places == {("a",): f"{tmp_path}/c.yaml, line 3", ("a", "b"): f"{tmp_path}/c.yaml, line 4"}


def test_a_merged_mapping_gives_way_to_own_keys(tmp_path):
    assert layer_of(tmp_path, "a: &a {x: 1, y: 2}\nb:\n  y: 3\n  <<: *a\n").values["b"] == {"x": 1, "y": 3}


def test_a_file_of_comments_is_empty(tmp_path):
    assert layer_of(tmp_path, "# nothing\n").values == {}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        pytest.param("a:\n  b: 1\n  b: 2\n", ", line 3: the key 'b' is given twice", id="duplicate"),
        pytest.param("a:\n\tb: 1\n", ", line 2: .*indent with spaces", id="tab"),
        pytest.param("a: 1\n---\nb: 2\n", ", line 2: ", id="two documents"),
        pytest.param("- a\n", ": expected lines of `key: value`", id="list"),
        pytest.param("a: {{ lr }}\n", ", line 1: a key is a list or a mapping", id="unfilled template"),
        pytest.param("a: !!python/name:os.getcwd ''\n", ", line 1: could not determine a constructor", id="code"),
        pytest.param("a: é\n".encode("latin-1"), ": .*Save it as plain YAML in UTF-8", id="latin-1"),
        pytest.param(BOMB, r", line \d+: settings may hold 20,000 values", id="alias bomb"),
        pytest.param(
            f"? [{', '.join(x.partition(': ')[2] for x in BOMB.splitlines())}]\n: 1",
            ", line 1: a key is",
            id="bomb as key",
        ),
        pytest.param("a: &a [*a]\n", ", line 1: settings may hold", id="alias circle"),
        pytest.param("a: " + "[" * 600, ": is nested more than 20 deep", id="deep"),
        pytest.param(" \n", ": is empty", id="empty"),
        pytest.param("```yaml\na: 1\n```\n", ", line 1: a code fence", id="fence"),
        pytest.param("# \xa0\na: '\xa0'\n\xa0\xa0b: 1\n", ", line 3: has a no-break space", id="no-break space"),
        pytest.param("a: !!bool x\n", ", line 1: 'x' does not fit its tag", id="tag"),
        pytest.param(f"a: &a {'x' * 100_000}\nb: [{'*a,' * 10}]", ", line 1: .* 1,000,000 characters", id="long alias"),
        pytest.param(f"a: [{'1,' * 41_000}\n}}", ", line 1: settings may hold", id="refused before its end"),
        pytest.param("#" * 1_000_001, ": is over 1,000,000 bytes", id="huge"),
    ],
)
def test_a_bad_file_is_refused_with_its_place(tmp_path, text, message):
    with pytest.raises(InputError, match=rf"c\.yaml{message}"):
        layer_of(tmp_path, text)


@pytest.mark.parametrize("value", ["/data/a#1: b", "x=y", "*", "~/data", "a,b"])
def test_other_text_in_an_override_is_taken_as_it_stands(value):
    layer = parse_override(f"data.root={value}")
    assert layer.values == {"data": {"root": value}}
    assert layer.places["data", "root"] == f"argument 'data.root={value}'"


@pytest.mark.parametrize("text", ["lr", "=1", "a..b=1", "a=[1", "a={b: 1, b: 2}", "a." * 20 + "b=1"])
def test_a_bad_override_is_quoted(text):
    with pytest.raises(InputError) as raised:
        parse_override(text)
    assert str(raised.value).startswith(f"argument {text!r}")
