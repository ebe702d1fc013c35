import re

import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from yieldstream.offline.model.harvest import SourceInfo, harvest_table, join_tables
from yieldstream.offline.readers import iter_records, read
from yieldstream.offline.readers.sheets import read_rows
from yieldstream.offline.readers.text import decode, parse_block
from yieldstream.stream.errors import InputError
from yieldstream.stream.inputs.columns.table import joined
from yieldstream.stream.inputs.read_options import ReadOptions
from yieldstream.stream.inputs.text import TextDecoder
from yieldstream.stream.inputs.text.footer import MAX_FOOTER_LINES
from yieldstream.stream.inputs.text.row_parser import parse_by_column
from yieldstream.stream.journal.writer import JournalWriter

from tests.yield_files import PLAIN_HEADER, agleader_lines, plain_lines

CLEAN = "\n".join([PLAIN_HEADER, *plain_lines(60)]).replace("North", "Süd") + "\n"
ROWS = [line.split(",") for line in CLEAN.splitlines()]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
UNIT_ROW = "Time,Lon,Lat,Yield,Flow,Speed,Width,Header,Moisture,Machine,Field,Crop\n"
UNIT_ROW += ",,,kg/ha,kg/s,m/s,m,,%,,,"
SAVED = {
    "cr": CLEAN.replace("\n", "\r").encode(),
    "crlf, bom": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16, tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "windows, decimal comma": EUROPEAN.encode("cp1252"),
    "thousands": re.sub(r";(\d)(\d{3},\d);", r";\1.\2;", EUROPEAN).encode(),
    "spaces": CLEAN.replace(",", "   ").encode(),
    "padded": CLEAN.replace(",", " , ").encode(),
    "quoted": "\n".join(",".join(f'"{cell}"' for cell in row) for row in ROWS).encode(),
    "title, blanks": f"sep=,\nHarvest 2024, farm\n\n{CLEAN},,,,\n\nTotal,,,99,,,,,,,,\n".encode(),
    "capitals": CLEAN.replace(PLAIN_HEADER, PLAIN_HEADER.upper().replace("_", " ")).encode(),
    "units below": CLEAN.replace(PLAIN_HEADER, UNIT_ROW).encode(),
    "trailing": CLEAN.replace("\n", ",\n").encode(),
    "reversed": "\n".join(",".join(row[::-1]) for row in ROWS).encode(),
    "row names": "\n".join(
        ",".join([str(n)] * bool(n) + row) for n, row in enumerate(ROWS)
    ).encode(),
    "wrapped names": CLEAN.replace("yield_kg_ha,flow_kg_s", '"yield\nkg/ha","flow\nkg/s"').encode(),
    "spaced units": CLEAN.replace(",", " ").replace("yield_kg_ha", "Yield (kg/ha)").encode(),
    "line break": CLEAN.replace(",C1,", ',"C1\n",', 3).encode(),
}


def table(path):
    return read(path).records.drop(columns="source")


@pytest.fixture
def clean(tmp_path):
    (tmp_path / "clean.csv").write_text(CLEAN, encoding="utf-8")
    return table(tmp_path / "clean.csv")


@pytest.mark.parametrize("way", SAVED)
def test_text_however_it_was_saved(tmp_path, clean, way):
    (tmp_path / "saved.csv").write_bytes(SAVED[way])
    pd.testing.assert_frame_equal(table(tmp_path / "saved.csv"), clean)
    assert len(clean) == 60


def test_names_of_two_words_between_spaces_shift_no_column(tmp_path):
    (tmp_path / "a.txt").write_text(
        "lon lat Air Temp yield_t_ha speed\n" + "1.5 2.5 20 4.2 6\n" * 9
    )
    with pytest.raises(InputError, match="names or numbers hold the separator"):
        read(tmp_path / "a.txt")


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_an_accent_far_down_the_file(tmp_path, encoding):
    lines = [PLAIN_HEADER, *plain_lines(1000)]
    lines[-1] = lines[-1].replace("North,wheat", "Cañada,Maíz")
    (tmp_path / "a.csv").write_text("\n".join(lines), encoding=encoding)
    assert list(table(tmp_path / "a.csv").iloc[-1][["field", "crop"]]) == ["Cañada", "corn"]


def test_a_sheet_below_a_title_and_behind_a_cover(tmp_path, clean):
    book = openpyxl.Workbook()
    book.active.append(["Notes on the harvest"])
    sheet = book.create_sheet("Data")
    for row in (["Harvest"], [], ROWS[0]):
        sheet.append(row)
    for time, *cells in ROWS[1:]:
        moment = pd.Timestamp(time).tz_localize(None).to_pydatetime()
        sheet.append([moment, *map(float, cells[:8]), *cells[8:]])
    book.save(tmp_path / "book.xlsx")
    pd.testing.assert_frame_equal(table(tmp_path / "book.xlsx"), clean)
    (tmp_path / "cut.xlsx").write_bytes((tmp_path / "book.xlsx").read_bytes()[:3000])
    with pytest.raises(InputError, match=r"cut\.xlsx: .*cut short"):
        read(tmp_path / "cut.xlsx")


def test_a_small_table_with_decimal_commas(tmp_path):
    (tmp_path / "t.csv").write_bytes("field;mass_kg\n\nSüd;1,5\n".encode("cp1252") + b'"A\nB";2')
    assert read_rows(tmp_path / "t.csv") == [["field", "mass_kg"], ["Süd", "1,5"], ["A B", "2"]]


DAY_FIRST = re.sub(r"(\d+)-(\d+)-(\d+)T(.*?)Z", r"\3.\2.\1 \4", EUROPEAN).splitlines()
ODD_CELLS = [
    *["4.200,5", "1.5", "1.234", "18.07.2024 10:00:61", "18.07.2024 4:05:06,5 PM", "18.07.2024"],
    *["", " ", "NA", "nan", "inf", "-0", "+1", "1e3", "1_0", "0x10", " 2 ", "1,5", '"1,5"', "x"],
    *['"3"', ' "3"', '"a""b"', 'a"b', '"a"b', '"open', '"a\nb"', "\r", "é", "\ufeff1", "\0", "Up"],
    *["2024-07-18", "2024-07-18 10:00", "2024-07-18T10:00:00.123456789Z", "2024-02-30T00:00:00Z"],
]


@pytest.mark.parametrize("bulk", [parse_block, parse_by_column])
@given(
    st.sampled_from([[PLAIN_HEADER, *plain_lines(30)], agleader_lines(30), DAY_FIRST]),
    st.lists(
        st.tuples(st.integers(1, 29), st.integers(0, 12), st.sampled_from(ODD_CELLS)), max_size=40
    ),
)
def test_the_fast_parser_agrees_with_the_line_decoder(bulk, lines, changes):
    """Each changed line is a block of its own, so that the fast parser gets to judge each."""
    decoders = [TextDecoder(), TextDecoder(bulk=bulk)]
    for decoder in decoders:
        decoder.feed("\n".join(lines).encode())
        decoder.flush()
    for row, place, cell in changes:
        separator = ";" if lines is DAY_FIRST else ","
        cells = lines[row].split(separator)
        cells[place : place + 1] = [cell]
        block = (lines[row] + "\n" + separator.join(cells) + "\n").encode()
        block += (lines[row] + "\n").encode() * (MAX_FOOTER_LINES + 1)  # The last lines wait.
        assert decoders[0].feed(block) == decoders[1].feed(block)
    assert decoders[0].flush() == decoders[1].flush()


@pytest.mark.parametrize("way", SAVED)
def test_titles_and_units_are_no_damage(tmp_path, way):
    (tmp_path / "log.csv").write_bytes(SAVED[way])
    assert read(tmp_path / "log.csv").sources[0].damaged == 0


FOOTERS = {
    "under the time": ["Total,,,312000.5,,,,,,,,"],
    "under the field": [",,,312000.5,,,,,,,Grand Total,"],
    "with a mean position": [",-4.70012,41.60034,5200.12345,7,1.5,9,1,13,,Average:,"],
    "no label": [",,,312000.5,,,,,13.1,,,"],
    "several": [",,,", "Summe,,,312000", "Mittelwert,,,5200.12345,,,,,,,,", "", "Page 1 of 1"],
    "before empty rows": ["Total,,,312000.5,,,,,,,,", *[",,,,,,,,,,,"] * 500],
}


@pytest.mark.parametrize("rows", [3, 3000])
@pytest.mark.parametrize("footer", FOOTERS)
def test_totals_below_a_table_are_no_records(tmp_path, footer, rows):
    lines = [PLAIN_HEADER, *plain_lines(rows)]
    (tmp_path / "clean.csv").write_text("\n".join(lines))
    (tmp_path / "log.csv").write_text("\n".join(lines + FOOTERS[footer]))
    book = openpyxl.Workbook()
    for line in lines[:50] + FOOTERS[footer]:
        book.active.append(line.split(","))
    book.save(tmp_path / "log.xlsx")
    clean = table(tmp_path / "clean.csv")
    for name, expected in (("log.csv", clean), ("log.xlsx", clean[:49])):
        pd.testing.assert_frame_equal(table(tmp_path / name), expected)
        (source,) = read(tmp_path / name).sources
        assert (source.damaged, source.warnings) == (0, [])
        assert "below the table" in source.notes[-1]


@pytest.mark.parametrize(
    ("lines", "damaged"),
    [
        (["lon,lat,yield_kg_ha", "-4.7,41.6,4200", ",,4300"], 0),
        (["time,lon,lat,yield_kg_ha", "2024-07-18T12:00:00Z,-4.7,41.6,4200", ",,,4300"], 0),
        (["field,lon,lat,yield_kg_ha", "Max,-4.7,41.6,4200"], 0),
        (["field,lon,lat,yield_kg_ha", "Hill,-4.7,41.6,1", "Max,-4.7,41.6,2", "Max,,,3"], 0),
        (["field,lon,lat,yield_kg_ha", "Hill,-4.7,41.6,4200", "Hill,-4."], 1),
    ],
)
def test_a_last_record_or_its_remains_are_no_footer(tmp_path, lines, damaged):
    (tmp_path / "log.csv").write_text("\n".join(lines))
    (source,) = read(tmp_path / "log.csv").sources
    assert (source.records, source.damaged) == (len(lines) - 1 - damaged, damaged)


def test_batches_number_their_records_as_the_decoder_does():
    lines = [PLAIN_HEADER, *plain_lines(9000)]
    lines[4000], lines[8000] = "damage", lines[8000][:40]
    data = "\n".join(lines).encode()
    decoder, info = TextDecoder(), SourceInfo("log")
    runs = [part for part in decoder.parts(data, final=True) if not isinstance(part, bytes)]
    pieces = (data[at : at + 100_000] for at in range(0, len(data), 100_000))
    batches = [harvest_table(batch, "log") for batch in decode(pieces, "", ReadOptions(), info)]
    expected = harvest_table(joined(runs), "log")
    pd.testing.assert_frame_equal(
        join_tables(batches).drop(columns="record"),
        expected.drop(columns="record"),
        check_exact=True,
    )
    assert (len(batches) > 5, info.rows, info.damaged) == (True, 8998, 2)


def test_a_journal_reads_as_the_file_that_went_into_it(tmp_path):
    (tmp_path / "log.txt").write_text("\n".join(agleader_lines(200)))
    with JournalWriter(tmp_path / "journal") as journal:
        for record in iter_records(tmp_path / "log.txt"):
            journal.add(record)
    from_journal = table(tmp_path / "journal")
    pd.testing.assert_frame_equal(from_journal, table(tmp_path / "log.txt"), check_exact=True)
    assert list(from_journal.record) == list(range(200))
