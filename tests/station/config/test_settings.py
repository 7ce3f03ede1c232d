import pytest
from hypothesis import given
from hypothesis import strategies as st

from pickglass.errors import PickglassError
from pickglass.station.config.settings import read_station_file

SMALLEST = """\
station = "line-1"
model = "model.npz"
state_dir = "state"

[camera]
kind = "folder"
path = "frames"
fps = 20
loop = true

[mqtt]
url = "mqtt://127.0.0.1:1883"

[updates]
trusted_keys = ["plant.pub"]

[trigger]
kind = "free"
"""


def read(folder, content):
    (folder / "station.toml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_station_file(folder / "station.toml")


def test_paths_are_relative_to_the_file_however_it_was_saved(tmp_path):
    settings = read(tmp_path, SMALLEST)
    assert (settings.model, settings.updates.trusted_keys) == (tmp_path / "model.npz", (tmp_path / "plant.pub",))
    assert read(tmp_path, SMALLEST.replace("\n", "\r\n").encode("utf-8-sig")) == settings


@pytest.mark.parametrize(
    ("right", "typed", "message"),
    [
        ("fps", "fsp", r"unknown key `fsp` under \[camera\]; did you mean `fps`"),
        ("[mqtt]", "[MQTT]", "did you mean `mqtt`"),
        ("station =", "staton =", "did you mean `station`"),
        ('station = "line-1"', "", "`station` is missing"),
        ('"line-1"', '"line/1"', "cannot be a station's name"),
        ('"folder"', '"foldr"', 'did you mean "folder"'),
        ('"free"', '"Request"', 'did you mean "request"'),
        ("20", '"20"', "`fps`.*write a number"),
        ("20", "-1", "`fps`.*cannot be -1.*from 0"),
        ("20", "nan", "`fps`.*cannot be nan"),
        ("20", "2,5", "not valid TOML.*line 8"),
        ("true", '"yes"', "true or false"),
        ('["plant.pub"]', '"plant.pub"', "a list in"),
        ("loop = true", 'model = "x"', "it belongs at the top"),
        ("url =", 'password = "x"\nurl =', "password_file"),
        ("mqtt://", "http://", "URL is malformed"),
        ('"free"', "[" * 30_000, "not valid TOML"),
        ('"free"', '"free"' + " " * 70_000, "larger than"),
    ],
    ids=lambda text: text[:20],
)
def test_a_mistake_is_named_with_the_nearest_right_thing(tmp_path, right, typed, message):
    with pytest.raises(PickglassError, match=message):
        read(tmp_path, SMALLEST.replace(right, typed))


VALUES = [
    "1",
    "-1",
    "1e400",
    "true",
    '""',
    '"x"',
    "[]",
    "[1]",
    "[[]]",
    "{}",
    "{kind = 1}",
    "1979-05-27",
    "07:32:00",
    "9" * 30,
]


@given(st.integers(0, SMALLEST.count("\n") - 1), st.sampled_from(VALUES))
def test_any_value_anywhere_is_taken_or_explained(tmp_path_factory, place, value):
    lines = SMALLEST.splitlines()
    lines[place] = f"{lines[place].split('=')[0].strip('[]') or 'extra'} = {value}"
    try:
        assert read(tmp_path_factory.getbasetemp(), "\n".join(lines)).camera.fps >= 0
    except PickglassError as error:
        assert error.cause.startswith(str(tmp_path_factory.getbasetemp()))
        assert error.remedy
