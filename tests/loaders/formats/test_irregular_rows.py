import pytest

from tests.loaders.formats.reading import load, refusal
from tests.loaders.formats.test_excel import saved, workbook

LEDGER = "day,payee,amt\n2024-04-01,a,10.00\n2024-04-02,b,5.25\n"
ITEMS = "item,amt\na,10.40\nb,5.25\n"
LONG = "".join(f"{n},item {n},{n % 7 + 1}\n" for n in range(1, 300_001))


def as_sheet(text):
    return saved(workbook(*([cell or None for cell in line.split(",")] for line in text.splitlines())))


NOT_DATA = [
    (LEDGER + ",,15.25\n", "line 4", "footer_rows=1"),
    (LEDGER + "Endsaldo,,115.25\n", "line 4", "footer_rows=1"),
    (LEDGER + "Razem,x,7\n", "line 4", "footer_rows=1"),
    (LEDGER + "End of report,,\n", "line 4", "footer_rows=1"),
    (LEDGER + "2024-04-02,Total,15.25\n", "line 4", "footer_rows=1"),
    (LEDGER + "2024-04-02,,15.25\n2024-04-03,c,1\n", "line 4", "skip_rows"),
    (LEDGER + ",,15.25\n2024-04-03,c,1\n", "line 4", "skip_rows"),
    (LEDGER + "Cards,,\n2024-04-03,c,1\n", "line 4", "skip_rows"),
    (LEDGER + "---,---,---\n2024-04-03,c,1\n", "line 4", "skip_rows"),
    (LEDGER + ",Total,15.25\n,VAT,3.05\n,To pay,18.30\n", "line 4", "footer_rows=3"),
    (LEDGER + "code,name,price\n7,x,2\n", "line 4", "header_line=4"),
    (LEDGER + "\nAccount,Owner,\nMain,Ann,\n", "line 5", "header_line=5"),
    ("day,payee,amt\nOpening balance,,100\n2024-04-01,a,10\n", "line 2", "skip_rows"),
    (ITEMS + "合計,15.65\n", "line 4", "footer_rows=1"),
    (ITEMS + "North total,15.65\nc,1\n", "line 4", "skip_rows"),
    (ITEMS + "Total,15.65 kr\n", "line 4", "footer_rows=1"),
    (ITEMS + "\nClosing balance,115.65\n", "line 5", "footer_rows=1"),
    (ITEMS + "Exported by the accounts system,\n", "line 4", "footer_rows=1"),
    ("item,amt\nTotal,15\na,10\nb,5\n", "line 2", "skip_rows"),
    ("item,amt\na,10-\nb,25\nc,(1)\n,14\n", "line 5", "footer_rows=1"),
    ("n\n1\n2\n\n(2 rows)\n", "line 5", "footer_rows=1"),
    ("Account,Main\nCurrency,EUR\nday,amt\n2024-04-01,10\n2024-04-02,5\n", "line 3", "header_line=3"),
    ("Account,Main\n\nitem,amt\na,10\nb,5\n", "line 3", "header_line=3"),
    ("# made by us,today\nitem,amt\na,10\nb,5\n", "line 2", "header_line=2"),
    ("name,height,weight\n,cm,kg\nAnn,170,60\nBob,180,80\n", "line 2", "subheader_rows=1"),
    (LEDGER + ",Net,15.26\n", "line 4", "footer_rows=1"),
    (LEDGER + "2 rows,,\n", "line 4", "footer_rows=1"),
    (LEDGER + "2024-04-02,Day total,15.25\n2024-04-03,c,1\n", "line 4", "skip_rows"),
    (ITEMS + "All,15.65\nSource: us,\n", "line 4", "footer_rows=2"),
    ("k,a,b\nv,1,2\nw,3,4\n\nx,2023,2024\ny,1,2\n", "line 5", "header_line=5"),
    ("id\n101\n102\n103\n(3 rows)\n", "line 5", "footer_rows=1"),
    ("a,b\n1,2\n\ufeffa,b\n3,4\n", "line 3", "header_line=3"),
    ("Report,Sales\nname,amount\nAnn,1.5\nBob,2.5\nCy,7.1\n", "line 2", "header_line=2"),
    ("a,b,c,n\n" + "A,EU,x,10\n" * 70 + "A,EU,Subtotal,700\n" + "B,EU,y,10\n" * 20, "line 72", "skip_rows"),
    ("day,t,n\n" + "2024-01-05,In,30\n2024-01-06,Out,-20\n" * 600 + "2024-12-31,Total,6000\n", "line 1202", "footer"),
    ("name,city\nAnn,Oslo\nBob,Rome\n\ncode,price\nx,1\n", "line 5", "header_line=5"),
]


@pytest.mark.parametrize(("text", "place", "option"), NOT_DATA, ids=lambda value: ascii(value[-30:]))
def test_a_row_that_is_not_data_stops_the_load_in_a_csv_file_and_a_sheet(text, place, option):
    for message, where in ((refusal(text), place), (refusal(as_sheet(text), "in.xlsx"), place.replace("line", "row"))):
        assert f"{where}:" in message and option in message
    assert len(load(text, irregular_rows="keep").rows) == len([line for line in text.split("\n") if line]) - 1


@pytest.mark.parametrize(
    "text",
    [
        "item,qty\na,1\nb,2\nc,3\n",
        "item,qty\na,100\nb,50\nc,150\n",
        "id,name,qty\n1,a,10.40\n2,b,5.25\n3,c,15.65\n",
        "id,name,qty\n1,a,1\n2,b,2\n3,,3\n",
        "id,title,year\n1,Alien,1979\n2,Heat,1995\n3,Total Recall,1990\n",
        "id,firm,n\n1,Shell,5\n2,BP,6\n3,Total,7\n",
        "firm,n\nShell,5\nTotal,6\nBP,7\nTotal Energies,9\n",
        "shoe,price\nNike,50\nNew Balance,60\n",
        LEDGER + "2024-04-03,c,15.25\n",
        LEDGER + "2024-04-03,Balance transfer,7\n",
        LEDGER + "2024-04-03,,\n",
        LEDGER + ",c,3\n",
        LEDGER + "N/A,c,\n",
        LEDGER + "\n2024-04-03,c,1\n\n\n2024-04-04,,2\n",
        "name,score\nAnn,5\nBob,7\n,9\n",
        "name,score\nAnn,5\nBob,7\nEve Marie,\n",
        "name,score\nAnn,absent\nBob,7\nEve,8\nMax,absent\n",
        "name,score\nAnn,5\n\nBob,7\n\nEve,absent\n",
        "name,a,b\nAnn,5,6\nBob,7,8\nEve,n/a,none\nMax,ill,ill\n",
        "age,count\n1,5\n2,6\nolder,7\n",
        "code,name\n12,a\n13,b\n13B,\n",
        "name,city\nAnn,Oslo\n\nBob,Rome\nEve,Bern\n",
        'id,note,n\n1,"two\nlines",5\n2,b,\n',
        "n\n1\n2\n3\n",
        "sample,pb,cd\nA,1.2,2.2\nB,3.1,4.1\nC,ND,BDL\n",
        "product,shipped,qty\nAlien,2024-01-01,4\nNew Balance 574,,3\nUp,2024-01-05,8\n",
        "name,start,end\nAnn,2020-01-01,2021-01-01\nBob,2020-02-02,2022-03-03\nCy,2023-01-01,present\n",
        "brand,pairs\nNike,5\nNew Balance,5\nPuma,9\n",
        "day,payee,n\n2024-01-01,Shell,50\n2024-01-02,Total,50\n2024-01-03,Esso,40\n",
        pytest.param("name,n\n" + "Ann,1\n" * 1200 + "Zed,5000\n", id="an outlier in the last row"),
        "key,value\nhost,db\nport,5432\nuser,ann\nlimit,10\n",
        "#,name,score\n1,Ann,5\n2,Bob,6\n",
    ],
)
def test_an_ordinary_table_that_resembles_one_is_loaded_whole(text):
    count = len([line for line in text.replace("two\n", "").split("\n") if line]) - 1
    assert len(load(text).rows) == count


@pytest.mark.parametrize(
    "row", [",Subtotal,5\n", ",,1200000\n", "300001,Total,1200000\n", "Cards,,\n", "\ncode,name,price\n"]
)
def test_a_row_that_is_not_data_is_found_far_into_a_file(row):
    line = 300_002 + row.startswith("\n")
    assert f"line {line}:" in refusal("id,name,n\n" + LONG + row + LONG)


@pytest.mark.parametrize("row", [",,-3\n", ",Net,-3\n", "Razem,all,1200000\n"])
def test_a_long_table_ends_in_a_total_with_no_known_label(row):
    assert "footer_rows=1" in refusal("id,name,n\n" + LONG + row)


def test_a_long_table_with_holes_and_a_firm_named_total_is_loaded():
    rows = (f"{['Shell', 'Total', 'BP'][n % 3] if n % 977 else ''},{n % 7}\n" for n in range(2, 500_001))
    assert len(load("firm,litres\n" + "".join(rows)).table) == 499_999


def test_skip_rows_leaves_out_subtotals_and_notes_it():
    text = LEDGER + ",Subtotal April,15.25\n2024-05-01,c_,1\n,,1\n2024-05-02,cd,2\n"
    result = load(text, skip_rows={"Payee": ["subtotal*", "", "c_"]})
    assert [row[1] for row in result.rows] == ["a", "b", "cd"]
    assert result.types["day"] == "date" and "subtotal*" in result.notes[0]
    assert "'payer'" in refusal(text, skip_rows={"payer": "x"})


def test_leaving_out_the_footer_does_not_let_a_subtotal_in():
    text = LEDGER + ",Subtotal,15.25\n2024-05-01,c,1\n,Total,16.25\n"
    assert "line 4" in refusal(text, footer_rows=1)
    assert "line 4" in refusal(text, footer_rows=0)
    assert len(load(LEDGER + ",Total,15.25\n", footer_rows=0).rows) == 3
