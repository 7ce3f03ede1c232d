import csv
import datetime
import io
import unicodedata
import zipfile

import cv2
import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pickglass.errors import PickglassError
from pickglass.labels import Classes, Flaws, Grades
from pickglass.training.data.datasets import list_dataset
from pickglass.training.data.label_files import MAX_BYTES, MAX_LINES
from tests.rigs.caps import capped

CLEAN = "file,label,group\npics/a.png,3.5,S1\npics/b.png,3.5,S1\npics/grün.png,5,S2\n"
MEANING = [("a.png", 3.5, "s1"), ("b.png", 3.5, "s1"), ("grün.png", 5, "s2")]


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    root = touch(tmp_path_factory.mktemp("sheet"), "pics/a.png", "pics/b.png", "pics/grün.png")

    def run(text, kind=Grades):
        (root / "labels.csv").write_bytes(text if isinstance(text, bytes) else text.replace("ROOT", str(root)).encode())
        return list_dataset(root / "labels.csv", kind)

    return run


def meaning(dataset):
    return [(sample.path.name, sample.grade, sample.group) for sample in dataset.samples]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeffPilling test, March;;\r\n;;\r\n" + CLEAN.replace(",", ";").replace("3.5", "3,5").replace("\n", "\r\n"),
        "sep=\t\n" + CLEAN.replace(",", "\t"),
        '"A title,\non two lines"\n' + CLEAN,
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",,\n\n,,,\n"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("3.5", '"3,5"'),
        CLEAN.replace("3.5", "3/4"),
        CLEAN.replace("file,label,group", "FILE,Label,Group"),
        CLEAN.replace("file,label,group", "File name,Grade,Specimen"),
        CLEAN.replace("pics/", ".\\PICS\\").replace(".png", ".PNG"),
        CLEAN.replace("pics/", "ROOT/pics/"),
        CLEAN.replace("S1", "s1 ", 1),
        unicodedata.normalize("NFD", CLEAN),
        CLEAN + CLEAN,
        ",group,note,label,file\n0,S2,x,5,pics/grün.png\n1,S1,,3-4,pics/b.png\n2,S1,,3.5,pics/a.png",
    ],
)
def test_a_label_file_as_people_save_it(read, text):
    assert meaning(read(text)) == MEANING


@given(
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]),
    st.permutations(range(4)),
    st.text('a ,;"\t\n', max_size=9),
)
def test_any_dialect_and_any_note(read, separator, quoting, order, note):
    rows = [["file", "label", "group", "note"]] + [
        [f"pics/{n}", f"{g}".replace(".", ","), s, note] for n, g, s in MEANING
    ]
    text = io.StringIO()
    csv.writer(text, delimiter=separator, quoting=quoting).writerows([row[place] for place in order] for row in rows)
    assert meaning(read(text.getvalue())) == MEANING


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Title\n\n" + CLEAN.replace(",5,", ",04-Mar,"), r"line 6: '04-Mar' is a date"),
        (CLEAN.replace("3.5", "3,5"), "line 2 has more cells"),
        ("file,label,,\npics/a.png,3,5,\n", "line 2 has more cells"),
        (CLEAN.replace(",5,", ",,"), "line 4: '' is not a grade"),
        (CLEAN.replace("b.png", "c.png"), "line 3: there is no file 'pics/c.png'"),
        (CLEAN.replace("pics/b.png", ""), "line 3 names no file"),
        (CLEAN + "pics/a.png,2,S1\n", "line 5: a.png is listed again with another label"),
        (CLEAN.replace("S1", '"S1', 1), "line 2: a quotation mark"),
        (CLEAN.replace("group", "label"), "two columns named label"),
        (CLEAN.partition("\n")[2], "no header"),
        ("file,label\n", "holds no pictures"),
        (CLEAN.encode("cp1252"), "not UTF-8 text; save it"),
        (CLEAN.encode("utf-16"), "not UTF-8 text; save it"),
        (CLEAN + "\n" * MAX_LINES, "more than 200,000 lines"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_what_is_ambiguous_is_named(read, text, message):
    with pytest.raises(PickglassError, match=message):
        read(text)


def workbook(*sheets, merged=()):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    for cells in merged:
        sheet.merge_cells(cells)
    book.save(file)
    return file.getvalue()


def sheet_with(grade):
    header = [["Pilling test"], [], ["File", "Grade", "Specimen"]]
    return [*header, ["pics/a.png", grade, "S1", None, "a remark"], ["pics/b.png", "3,5"], ["pics/grün.png", 5, "S2"]]


@pytest.mark.parametrize("grade", [3.5, "3-4", datetime.date(2026, 3, 4), datetime.date(2026, 4, 3)])
def test_a_workbook_with_merged_cells_and_grades_that_became_dates(read, grade):
    dataset = read(workbook([["Cover sheet"]], sheet_with(grade), merged=["C4:C5"]))
    assert meaning(dataset) == MEANING
    assert bool(dataset.notes) == isinstance(grade, datetime.date)


def packed(parts):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(name, content, zipfile.ZIP_STORED if name == "mimetype" else None)
    return file.getvalue()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: workbook(sheet_with(datetime.date(2026, 5, 3))), "row 4: '2026-05-03' is a date"),
        (lambda: workbook(sheet_with(3), sheet_with(4)), "several sheets"),
        (lambda: workbook(sheet_with(3))[:-200], "damaged xlsx"),
        (lambda: workbook([["file", "label"], *[{16_000: 1}] * 300]), "4,000,000 cells"),
        (lambda: packed({"xl/workbook.xml": bytes(49 << 20)}), "48 MB unpacked"),
        (lambda: packed({"mimetype": "application/vnd.oasis.opendocument.spreadsheet"}), "OpenDocument.*xlsx"),
        (lambda: packed({"data/3/a.png": ""}), "ZIP archive.*unpack"),
        (lambda: b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "old or password-protected Office file"),
        (lambda: '{"info": {}, "images": [], "annotations": []}', "COCO JSON.*a folder for each label"),
    ],
)
def test_a_file_that_gives_no_labels_is_named(read, make, message):
    with pytest.raises(PickglassError, match=message):
        read(make())


def test_masks_and_copies_of_folders_are_not_taught(tmp_path):
    random, mask = np.random.default_rng(0), np.pad(np.full((4, 4), 255, np.uint8), 30)
    photographs = ["good/a.png", "good/label 1.png", "good 3/b.png", "hole/c.jpg", "hole 2/d.png", "good - Copy/e.png"]
    masks = ["hole/c_mask.png", "hole/c.png", "hole/gt/c.png", "masks/c.png", "ground_truth/hole/c.png"]
    touch(tmp_path, *photographs, *masks, "good 2/a.png")
    for name in photographs + masks:
        cv2.imwrite(str(tmp_path / name), mask if name in masks else random.integers(0, 256, (64, 64), np.uint8))
    (tmp_path / "good 2/a.png").write_bytes((tmp_path / "good/a.png").read_bytes())
    dataset = list_dataset(tmp_path, Flaws)
    assert [(sample.label, sample.short_name) for sample in dataset.samples] == [
        ("good", "good/a.png"),
        ("good", "good 3/b.png"),
        ("good", "good/label 1.png"),
        ("hole", "hole/c.jpg"),
        ("hole 2", "hole 2/d.png"),
    ]
    assert "Skipped 5 masks" in dataset.notes[0]


def test_a_huge_label_file_is_refused_under_caps(cli, tmp_path):
    with (tmp_path / "labels.csv").open("wb") as file:
        file.truncate(100 * MAX_BYTES)
    done = cli("train", "pilling", tmp_path / "labels.csv", "-o", tmp_path / "m.npz", status=1, **capped())
    assert "32 MB" in done.stderr


@pytest.mark.parametrize(
    "text",
    [
        "file,grader A,grader B\npics/a.png,3,3-4\npics/b.png,,5\n",
        "file,label,grader\npics/a.png,3,grader A\npics/a.png,3.5,grader B\npics/b.png,5,grader B\n",
    ],
)
def test_graders_in_columns_or_rows_and_a_tie_goes_to_the_worse_grade(read, text):
    dataset = read(text)
    assert dataset.graders == ["grader A", "grader B"]
    assert [(sample.grade, sample.opinions) for sample in dataset.samples] == [(3, (3, 3.5)), (5, (None, 5))]


def test_an_agreed_label_stands_above_the_graders(read):
    (sample,) = read("file,label,grader_1,grader_2\npics/a.png,4,2,3\n").samples
    assert (sample.grade, sample.opinions) == (4, (2, 3))


def test_class_names_keep_their_commonest_spelling(read):
    dataset = read("file,label,grader\npics/a.png,M4 Nut,x\npics/b.png,m4  nut,x\npics/grün.png,M4 Nut,y\n", Classes)
    assert {sample.label for sample in dataset.samples} == {"M4 Nut"}
    assert dataset.notes == ["Read 'm4  nut' as 'M4 Nut'."]


def test_folders_as_people_name_them(tmp_path):
    touch(tmp_path, "2/a.png", "3-4/b.JPG", "Grade 4/c.png", "4/d.png", "4,5/e.tif")
    touch(tmp_path, "2/._a.png", "2/Thumbs.db", ".ipynb_checkpoints/a.png", "read me.txt", "loose.png")
    dataset = list_dataset(tmp_path, Grades)
    assert [(s.label, s.grade) for s in dataset.samples] == [("2", 2), ("3.5", 3.5), ("4", 4), ("4", 4), ("4.5", 4.5)]
    assert len({sample.group for sample in dataset.samples}) == 5
    assert [note.split(":")[0] for note in dataset.notes] == [
        "Skipped 4 files as clutter or not a picture",
        "Skipped 1 picture without a label",
    ]


def test_only_cloth_has_other_words_for_good(tmp_path):
    touch(tmp_path, "OK/a.png", "Good/b.png", "Hole/c.png")
    assert [sample.label for sample in list_dataset(tmp_path, Flaws).samples] == ["Hole", "good", "good"]
    assert [sample.label for sample in list_dataset(tmp_path, Classes).samples] == ["Good", "Hole", "OK"]


def test_subfolders_are_specimens_unless_there_is_only_one(tmp_path):
    touch(tmp_path, "3/s1/a.png", "3/s1/b.png", "3/s2/c.png", "4/camera/d.png", "4/camera/e.png")
    a, b, *others = (sample.group for sample in list_dataset(tmp_path, Grades).samples)
    assert a == b
    assert len({a, *others}) == 4


def test_a_folder_is_read_by_its_label_file(read):
    assert meaning(list_dataset(read(CLEAN).samples[0].path.parent.parent, Grades)) == MEANING


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["a.png"], "have no labels"),
        (["notes.txt"], "holds no pictures"),
        (["train/3/a.png", "test/3/b.png"], "give the train or test folder"),
        (["3/a.png", "unsorted/b.png"], "the folder .*unsorted: 'unsorted' is not a grade"),
    ],
)
def test_folders_that_cannot_be_read(tmp_path, names, message):
    with pytest.raises(PickglassError, match=message):
        list_dataset(touch(tmp_path, *names), Grades)
