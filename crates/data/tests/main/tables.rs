use ksgd_data::{Input, Kind, ReadOptions, Selection};
use rand::RngExt;

use crate::{complete, open, read, read_all, read_selection, refusal, seeded};

const CLEAN: &str = "city,area,price\nKöln,1.5,10\nNew York,-2.25,20\nKöln,3,30.5\n";

#[test]
fn a_clean_table_has_its_names_kinds_and_cells() {
    let read = read(CLEAN).unwrap();
    assert_eq!(read.names, ["city", "area", "price"]);
    assert_eq!(read.kinds, [Kind::Text, Kind::Number, Kind::Number]);
    assert_eq!(read.numbers, complete(&[[1.5, 10.0], [-2.25, 20.0], [3.0, 30.5]]));
    assert_eq!(read.texts.concat(), ["Köln", "New York", "Köln"]);
}

#[test]
fn tables_as_people_save_them_read_like_the_clean_one() {
    let quoted = CLEAN.lines().map(|line| format!("\"{}\"\n", line.replace(',', "\", \"")));
    let (header, rows) = CLEAN.split_once('\n').unwrap();
    let variants = [
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.trim_end().into(),
        CLEAN.replace('\n', "\n\n  \n,,\n"),
        CLEAN.replace('\n', ",\n"),
        CLEAN.replace(',', " , "),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', "|"),
        CLEAN.replace(',', ";").replace('.', ","),
        CLEAN.replace(',', " \t ").replace("New York", "\"New York\"").replace('\n', " \n  "),
        CLEAN.replace('ö', "o\u{308}").replace(' ', "\u{a0}"),
        quoted.collect(),
        format!("\u{feff}{CLEAN}"),
        format!("sep=;\n{}", CLEAN.replace(',', ";")),
        format!("Sales in 2024\n\n{CLEAN}"),
        format!("Sales,,\nExported,2024-01-31,\n,,\n{CLEAN}"),
        format!(",Measures,\n{CLEAN}"),
        format!("# made by hand\n{CLEAN}# the end\n"),
        format!("```csv\n{CLEAN}```\n"),
        format!("# {CLEAN}"),
        format!("{header},\n{rows}"),
        format!("{header}\n{}", rows.replace('\n', ",\n")),
        format!("{CLEAN}{header}\n"),
        format!("{CLEAN}Total,2.25,60.5\n\n"),
    ];
    for variant in variants {
        assert_eq!(read(&variant), read(CLEAN), "{variant:?}");
    }
}

#[test]
fn other_encodings_are_read_by_their_mark_or_their_name() {
    let utf16: Vec<_> =
        format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(read(utf16), read(CLEAN));
    let latin: Vec<_> = CLEAN.chars().map(|letter| letter as u8).collect();
    assert!(refusal(&latin).contains("line 2, column \"city\": \"K\u{fffd}ln\" is not UTF-8"));
    let options = ReadOptions { encoding: Some("latin1".into()), ..ReadOptions::default() };
    assert_eq!(read_all(open(latin, &options).unwrap()), read(CLEAN));
}

#[test]
fn a_table_without_a_header_keeps_its_first_row() {
    for table in [
        "1,2\n3,4\n",
        "1 2\n3 4\n",
        "Title\n\n1,2\n3,4\n",
        "Title,,\n,,\n1,2,a\n3,4,a\n",
        "a,1,2\nb,3,4\n",
    ] {
        let read = read(table).unwrap();
        assert_eq!(read.names[..2], ["1", "2"], "{table:?}");
        assert_eq!(read.numbers, complete(&[[1.0, 2.0], [3.0, 4.0]]), "{table:?}");
    }
    assert_eq!(read("NA,NA\n3,4\n").unwrap().numbers[0], [None, None]);
}

#[test]
fn a_row_of_text_and_missing_values_is_no_header() {
    for (table, name, rows) in [
        ("g,y\n\na,NA\nb,3\n", "g", 2),
        ("a,NA\nb,3\nb,4\n", "1", 3),
        ("g,h\na,u\n\nb,v\na,v\n", "g", 3),
    ] {
        let read = read(table).unwrap();
        assert_eq!((read.names[0].as_str(), read.texts.len()), (name, rows), "{table:?}");
    }
}

#[test]
fn names_may_be_numbers_repeated_or_empty() {
    let names = |table| read(table).unwrap().names;
    assert_eq!(names("0,1,2\n0.5,7,1\n"), ["0", "1", "2"]);
    assert_eq!(names("0,1,2,y\n5,7,1,3\n"), ["0", "1", "2", "y"]);
    assert_eq!(names("land,2019,2020,2021\nPeru,5,7,1\n"), ["land", "2019", "2020", "2021"]);
    assert_eq!(names(",x,x,x.1\n1,5,7,1\n"), ["1", "x", "x.1", "x.1.1"]);
}

#[test]
fn a_bad_cell_is_reported_and_never_retypes_its_column() {
    for bad_row in 0..3 {
        let cell = |row| if row == bad_row { "12..5".into() } else { format!("{row}") };
        let rows: String = (0..3).map(|row| format!("7,{}\n", cell(row))).collect();
        let reason = "\"12..5\" is not a number";
        let (with, without) = (refusal(format!("x,price\n{rows}")), refusal(rows));
        assert_eq!(with, format!("data line {}, column \"price\": {reason}", bad_row + 2));
        assert_eq!(without, format!("data line {}, column \"2\": {reason}", bad_row + 1));
    }
}

#[test]
fn a_row_of_another_width_is_reported_wherever_it_is() {
    for (row, bad) in (0..4).flat_map(|row| [(row, "1,2"), (row, "1,2,3,4")]) {
        let mut rows = ["1,5,3"; 4];
        rows[row] = bad;
        for (header, line) in [("a,b,c\n", row + 2), ("", row + 1)] {
            let message = refusal(format!("{header}{}\n", rows.join("\n")));
            assert!(message.starts_with(&format!("data line {line}: the row has")), "{message}");
        }
    }
    assert!(refusal("x,y\n1,2,5\n2,4,5\n").contains("line 2: the row has 3 fields"));
}

#[test]
fn a_stray_quote_swallows_no_rows() {
    assert!(refusal("a,b\n\"x,1\ny,2\nz,3\n").contains("line 2"));
    assert!(refusal("a,b\nw,0\n\"x,1\ny,2\n\"z,3\n").contains("line 3"));
    assert_eq!(
        read("a,b\n5\" nail,1\n6\" nail,2\n").unwrap().texts.concat(),
        ["5\" nail", "6\" nail"]
    );
}

#[test]
fn identifiers_dates_and_empty_columns_are_told_from_text() {
    let row = |i| {
        format!("{i},u{i},c{},2024-01-{:02},{} Jan 2024,NA,1Fam\n", i % 3, i % 2 + 1, i % 9 + 1)
    };
    let table =
        "n,id,class,day,when,none,type\n".to_owned() + &(0..40).map(row).collect::<String>();
    let expected = [
        Kind::Number,
        Kind::Identifier,
        Kind::Text,
        Kind::Date,
        Kind::Date,
        Kind::Empty,
        Kind::Text,
    ];
    assert_eq!(read(table).unwrap().kinds, expected);
}

#[test]
fn a_level_called_total_is_no_totals_row() {
    assert_eq!(read("sex,y\nTotal,1\nMale,2\nTotal,3\n").unwrap().numbers.len(), 3);
}

#[test]
fn empty_rows_are_kept_on_request() {
    let options = ReadOptions { every_row: true, ..ReadOptions::default() };
    let rows = |table| read_all(open(table, &options).unwrap()).unwrap().numbers;
    assert_eq!(rows("a,b\n1,2\n,\n\n3,4\n")[1..], [[None, None], [Some(3.0), Some(4.0)]]);
    assert_eq!(rows("a\n1\n\n3\n\n"), [[Some(1.0)], [None], [Some(3.0)]]);
}

#[test]
fn quoted_text_across_many_batches_reads_as_the_csv_crate_wrote_it() {
    let mut rng = seeded(2);
    let pieces = ["a", "b c", ",", "\"", "\n", ";", "é"];
    let mut cell = || (0..rng.random_range(0..4)).map(|_| pieces[rng.random_range(0..7)]).collect();
    let rows: Vec<[String; 2]> = (0..150_000).map(|_| [cell(), cell()]).collect();
    let mut writer =
        csv::WriterBuilder::new().terminator(csv::Terminator::CRLF).from_writer(vec![]);
    writer.write_record(["s", "n", "t"]).unwrap();
    for (index, [s, t]) in rows.iter().enumerate() {
        writer.write_record([s, &index.to_string(), t]).unwrap();
    }
    let mut table = writer.into_inner().unwrap();
    let read = read(&table).unwrap();
    assert_eq!(read.texts.len(), rows.len());
    for (index, row) in rows.iter().enumerate() {
        assert_eq!(read.texts[index], row.each_ref().map(|cell| cell.trim()));
        assert_eq!(read.numbers[index], [Some(index as f64)]);
    }
    let line = table.iter().filter(|&&byte| byte == b'\n').count() + 1;
    table.extend(b"a,oops,b\r\n");
    assert!(refusal(table).starts_with(&format!("data line {line}, column \"n\"")));
}

#[test]
fn the_csv_spectrum_files_read_as_their_json_says() {
    let Some(dir) = ksgd_testdata::shared_dir("csv-spectrum") else { return };
    let dir = dir.join("formats/csv_spectrum");
    for path in std::fs::read_dir(dir.join("csvs")).unwrap().map(|entry| entry.unwrap().path()) {
        let json = dir.join("json").join(path.with_extension("json").file_name().unwrap());
        let json: serde_json::Value =
            serde_json::from_slice(&std::fs::read(json).unwrap()).unwrap();
        // location_coordinates.json is not a list of rows, and has another telephone number.
        let Some(expected) = json.as_array() else { continue };
        let input = Input::open(&path, &ReadOptions::default()).unwrap();
        let all = Selection { numbers: vec![], texts: (0..input.columns().len()).collect() };
        let read = read_selection(input, &all).unwrap();
        assert_eq!(read.texts.len(), expected.len(), "{path:?}");
        for (row, expected) in read.texts.iter().zip(expected) {
            let cell = |name: &String| expected[name].as_str().unwrap().replace("\r\n", "\n");
            assert_eq!(*row, read.names.iter().map(cell).collect::<Vec<_>>(), "{path:?}");
        }
    }
}

#[test]
fn the_table_below_each_nist_description_is_found() {
    let Some(dir) = ksgd_testdata::shared_dir("NIST's layout") else { return };
    for path in std::fs::read_dir(dir.join("nist_strd")).unwrap().map(|entry| entry.unwrap().path())
    {
        let text = std::fs::read_to_string(&path).unwrap();
        let row = |line: &str| line.split_whitespace().map(|x| x.parse().ok()).collect::<Vec<_>>();
        let expected: Vec<_> = text.lines().skip(60).map(row).filter(|x| !x.is_empty()).collect();
        let read = read(&text).unwrap();
        assert_eq!((read.names[0].as_str(), read.numbers), ("y", expected), "{path:?}");
    }
}

#[test]
fn decimal_commas_do_not_make_a_header_of_the_first_row() {
    let read = read("1;2,5;3\n1,5;2;3\n2,5;4;1\n3,5;1;1\n").unwrap();
    assert_eq!((read.numbers.len(), &read.numbers[0]), (4, &complete(&[[1.0, 2.5, 3.0]])[0]));
}

#[test]
fn a_very_wide_table_keeps_its_header_and_every_column() {
    let line = |cell: fn(usize) -> String| (0..20_000).map(cell).collect::<Vec<_>>().join(" ");
    let (header, row) = (line(|x| format!("x{x}")), line(|x| (x % 7).to_string()));
    let read = read(format!("A title\n\n# {header}\n{row}\n{row}\n")).unwrap();
    assert!(read.names.iter().eq(header.split(' ')));
    assert_eq!((read.numbers.len(), read.numbers[1][10_000]), (2, Some(4.0)));
}

#[test]
fn formats_that_are_not_read_are_named() {
    for (text, name) in [
        ("0 | price:.23 sqft:.25 2006\n1 2 'second | price:.18\n", "Vowpal Wabbit"),
        ("1.5 |a x:1 |b z:2\n", "Vowpal Wabbit"),
        ("{\"x\":1,\"y\":2}\n", "JSON"),
        ("[{\"x\":1,\"y\":2}]", "JSON"),
    ] {
        assert!(refusal(text).contains(name), "{text}");
    }
    for table in
        ["1 | 12:30 | 5\n2 | 12:45 | 6\n", "1|tea at 4:30 sharp|5\n2|tea at 4:45 sharp|6\n"]
    {
        assert_eq!(read(table).unwrap().numbers, complete(&[[1.0, 5.0], [2.0, 6.0]]));
    }
}

#[test]
fn text_that_starts_as_whole_numbers_keeps_its_spelling() {
    for last in ["-12", "007", "-0", "+1", "1.0", "-", "12a", "9223372036854775808"] {
        let cells = ["5", "", "0", "5", last, "5"];
        let text: String = cells.iter().map(|cell| format!("1,{cell}\n")).collect();
        let input = open(format!("x,id\n{text}"), &ReadOptions::default()).unwrap();
        let read = read_selection(input, &Selection { numbers: vec![0], texts: vec![1] }).unwrap();
        assert_eq!(read.texts.concat(), cells);
    }
}
