"""Reading files and directories: encodings, delimiters, headers, workbooks and errors."""

import datetime
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

from adfeat.errors import TableError
from adfeat.table.ads import read_ads
from adfeat.table.options import ReadOptions
from adfeat.table.raw_reader import MAX_TEXT_FILE_BYTES
from tests.table.helpers import get_error_message, read_csv_text

REFERENCE_FRAME = pd.DataFrame(
    {
        "id": ["007", "NA"],
        "narration": ["新発売、缶コーヒー。", 'Say "hi"; twice'],
        "grp": [1250.5, 30.0],
        "rate": [0.41, 0.5],
    }
)


def format_csv(frame=REFERENCE_FRAME, **options):
    return frame.to_csv(index=False, **options)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        pytest.param(format_csv(lineterminator="\r\n"), "cp932", id="cp932"),
        pytest.param(format_csv(lineterminator="\r"), "utf-8", id="carriage returns"),
        pytest.param(format_csv(sep="\t"), "utf-16", id="utf-16"),
        pytest.param(format_csv(sep=";", decimal=","), "utf-8-sig", id="decimal comma"),
        pytest.param(f"```csv\n{format_csv()}```\n", "utf-8", id="markdown fences"),
        pytest.param("sep=;\n" + format_csv(sep=";"), "utf-8", id="sep line"),
        pytest.param("Spring, 2015,,\n,,,\n" + format_csv() + ",,,\n\n", "utf-8", id="title"),
        pytest.param(
            REFERENCE_FRAME.rename(columns=lambda name: f" {name.upper()} ").to_csv(), "utf-8", id="uppercase headers"
        ),
        pytest.param(
            format_csv(REFERENCE_FRAME.assign(grp=["1,250.5", "３０"], rate=["41%", "５０％"])),
            "utf-8",
            id="formatted numbers",
        ),
        pytest.param(
            format_csv(REFERENCE_FRAME.assign(grp=["1.250,5", "30"], rate=["41 %", "0,5"]), sep=";"),
            "utf-8",
            id="formatted numbers with decimal comma",
        ),
        pytest.param(format_csv(REFERENCE_FRAME[:1]) + format_csv(REFERENCE_FRAME[1:]), "utf-8", id="repeated header"),
    ],
)
def test_csv_variant_equals_reference_table(text, encoding):
    table = read_csv_text(text, encoding)
    assert table.ids == ["007", "NA"]
    assert table.get_normalized_text("narration") == list(REFERENCE_FRAME.narration)
    assert table.parse_numbers("grp").tolist() == [1250.5, 30]
    assert table.parse_numbers("rate").tolist() == [0.41, 0.5]
    assert table.validation_errors == []


def test_totals_row_is_dropped_unless_it_has_a_clip():
    assert read_csv_text("id,video,grp\na,a.mp4,1\n合計,,1\nAverage,,1\n").ids == ["a"]
    assert read_csv_text("id,video,grp\na,a.mp4,1\nTotal,petrol.mp4,1\n").ids == ["a", "Total"]


def test_cp1252_encoding_is_detected():
    table = read_csv_text("id,text\n1,Café crème à 2 €\n2,Größe\n", "cp1252")
    assert table.get_normalized_text("text") == ["Café crème à 2 €", "Größe"]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *((text, "cp1252") for text in ("It’s", "£5", "l’école", "élément", "20°C", "now—today", "¡Hola!", "Acme®")),
        *((text, "cp932") for text in ("男", "金融", "珈琲", "ｺｰﾋｰ", "A社", "15秒", "B版", "久保稲荷")),
    ],
)
def test_single_word_valid_in_both_encodings_is_decoded(text, encoding):
    assert read_csv_text(f"id,text\n1,{text}\n", encoding).get_strings("text").tolist() == [text]


def test_utf8_takes_precedence_over_saved_encoding():
    table = read_csv_text("id,text\n1,珈琲\n", saved_options=ReadOptions(encoding="euc_jp"))
    assert table.get_normalized_text("text") == ["珈琲"]


def test_headers_are_mapped_to_column_names():
    text = "動画,区分\nclips\\a b.mp4, Ｆood \nc.mov,FOOD\n"
    table = read_csv_text(text, columns={"動画": "video", "区分": "category"})
    assert table.ids == ["clips/a b", "c"]
    assert table.parse_categories("category").tolist() == ["food", "food"]


def test_data_row_containing_video_is_not_the_header():
    assert read_csv_text(",id,format\n0,a,still\n1,b,video\n2,c,still\n").ids == ["a", "b", "c"]


@pytest.fixture
def workbook():
    """A cover sheet, and the sheet "Ads" with a title, a date cell and a merged cell."""
    workbook = openpyxl.Workbook()
    workbook.active.append(["Read me first"])
    worksheet = workbook.create_sheet("Ads")
    worksheet.append(["Spring"])
    worksheet.append([])
    worksheet.append(["id", "category", "date", "grp"])
    worksheet.append([7, "Food", datetime.date(2015, 4, 3), 1.234])
    worksheet.append(["008"])
    worksheet.merge_cells("B4:B5")
    return workbook


def test_workbook_with_cover_sheet_title_dates_and_merged_cells_is_read(workbook):
    workbook.save("ads.xlsx")
    table = read_ads(Path("ads.xlsx"))
    assert table.ids == ["7", "008"]
    assert table.parse_categories("category").tolist() == ["food", "food"]
    assert table.parse_numbers("grp")[0] == 1.234
    assert str(table.parse_dates("date")[0]) == "2015-04-03"
    assert table.format_location(1) == "ads.xlsx, row 5"


def test_workbook_with_several_tables_requires_sheet_option(workbook):
    workbook.copy_worksheet(workbook["Ads"])
    workbook.save("ads.xlsx")
    with pytest.raises(TableError, match="--sheet"):
        read_ads("ads.xlsx")
    assert len(read_ads("ads.xlsx", ReadOptions(sheet="ads"))) == 2
    assert len(read_ads("ads.xlsx", None, ReadOptions(sheet="ads"))) == 2
    with pytest.raises(TableError, match=r'no sheet "Adz"\. Did you mean "Ads"'):
        read_ads("ads.xlsx", ReadOptions(sheet="Adz"))


def test_all_errors_are_reported_together_with_row_and_column():
    table = read_csv_text("id,GRP\na,about 300\n\nb,5\na,7\n,8\nc,1,250\n")
    table.parse_numbers("grp")
    message = get_error_message(table)
    assert 'ads.csv, row 2, column "GRP": "about 300" is not a number.' in message
    assert 'row 5, column "id": "a" is also the id in row 2' in message
    assert "row 6: there is no id" in message
    assert "row 7: 3 cells under 2 headers" in message


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("", "is empty"),
        ("name,grp\na,1\n", "no column id or video"),
        ("id,grp\n", "no rows"),
        ("```\nid,grp\na,1\n```\nRegards\n", "row 4: a Markdown fence"),
        ("id,grp,ID\na,1,2\n", 'row 1: columns 1 and 3 are both "id"'),
        ('id,text\na,"Buy now\nb,"Later"\n', "row 2: a quotation mark"),
    ],
)
def test_invalid_table_raises_with_cause(text, expected_message):
    with pytest.raises(TableError, match=expected_message):
        read_csv_text(text)


def test_binary_workbook_is_rejected_with_remedy():
    Path("ads.xlsb").write_bytes(b"PK")
    with pytest.raises(TableError, match="Save it again as xlsx"):
        read_ads("ads.xlsb")


def test_file_above_size_limit_is_rejected():
    with Path("huge.csv").open("wb") as file:
        file.truncate(MAX_TEXT_FILE_BYTES + 1)
    with pytest.raises(TableError, match="limit"):
        read_ads("huge.csv")


def test_directory_is_read_as_table_of_clips():
    for name in ("a.mp4", "a.mov", "2015/b c.MP4", "._a.mp4", "notes.txt"):
        path = Path("clips", name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    assert sorted(read_ads("clips").ids) == ["2015/b c", "a.mov", "a.mp4"]


def test_symbolic_link_cycle_is_followed_once():
    Path("clips").mkdir()
    Path("other").mkdir()
    Path("other/b.mp4").touch()
    Path("clips/link").symlink_to("../other")
    Path("other/back").symlink_to("../clips")
    assert read_ads(Path("clips")).ids == ["link/b"]


def test_point_is_ambiguous_beside_a_quoted_decimal_comma():
    table = read_csv_text('id,rate,grp\na,"0,5",1.001\n')
    table.parse_numbers("grp")
    with pytest.raises(TableError, match="--decimal"):
        table.raise_if_invalid()
