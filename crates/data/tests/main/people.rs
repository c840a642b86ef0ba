//! Tables that could be misread: each gives the clean result, or a message with the cure.

use ksgd_data::{Decimal, Kind, Notation, ReadOptions};

use crate::binary::npy;
use crate::{Read, complete, open, read, read_all, refusal};

fn read_with(
    bytes: impl AsRef<[u8]>,
    change: impl FnOnce(&mut ReadOptions),
) -> ksgd_data::Result<Read> {
    let mut options = ReadOptions::default();
    change(&mut options);
    read_all(open(bytes, &options)?)
}

fn first_column(read: ksgd_data::Result<Read>) -> Vec<f64> {
    read.unwrap().numbers.iter().map(|row| row[0].unwrap_or(-1.0)).collect()
}

fn notation_of(table: &str) -> Notation {
    open(table, &ReadOptions::default()).unwrap().notation().clone()
}

#[test]
fn points_that_group_thousands_do_so_in_the_whole_column() {
    for delimiter in [";", "\t", ","] {
        let table = "a;y\n950;1\n1.200;2\n1.250.000;3\n".replace(';', delimiter);
        assert_eq!(first_column(read(table)), [950.0, 1200.0, 1_250_000.0]);
    }
    assert_eq!(first_column(read("a,ip\n1.200,192.168.100.200\n2,10.0.0.1\n3,10.0.0.2\n"))[0], 1.2);
}

#[test]
fn points_that_might_group_thousands_are_asked_about() {
    let late = format!("a;y\n{}1.200;2\n", "950;1\n".repeat(200_000));
    for table in ["a;y\n950;1\n1.200;2\n", "a\ty\n950\t1\n1.200\t2\n", &late] {
        assert!(refusal(table).contains("could be 1.2 or 1200; give --decimal"));
        let read = read_with(table, |options| options.decimal = Some(Decimal::Comma));
        assert_eq!(first_column(read).last(), Some(&1200.0));
    }
    assert!(refusal(late.replace(';', ",") + "1.250.000,3\n").contains("give --decimal comma"));
    for table in ["a,y\n1.200,2\n3,4\n", "a\ty\n1.200\t2.500\n", "a;y\n1.200;0.5\n"] {
        assert_eq!(first_column(read(table))[0], 1.2);
    }
}

#[test]
fn a_column_has_its_own_mark_only_on_request() {
    let table = "a;y\n1.200;0.5\n1.250.000;1.5\n950;2.5\n";
    assert!(refusal(table).contains("--decimal NAME=comma"));
    let options = ReadOptions {
        column_decimals: [("A".into(), Decimal::Comma)].into(),
        ..Default::default()
    };
    let input = open(table, &options).unwrap();
    let kept = input.notation().clone();
    assert_eq!(read_all(input).unwrap().numbers[0], [Some(1200.0), Some(0.5)]);
    assert_eq!(first_column(read_with("a;y\n2.300;0.5\n", |x| x.notation = kept)), [2300.0]);
    assert!(open("b;y\n1;2\n", &options).is_err());
}

#[test]
fn a_later_file_keeps_the_mark_unless_it_shows_another() {
    let german = notation_of("a;y\n1,5;2\n");
    let later = |table| read_with(table, |options| options.notation = german.clone());
    for table in ["a;y\n1.200;2\n", "a\n1.200\n"] {
        assert_eq!(first_column(later(table)), [1200.0]);
    }
    assert_eq!(first_column(later("a;y\n1,200;2\n")), [1.2]);
    assert_eq!(first_column(later("a,y\n1.200,2.5\n")), [1.2]);
    assert!(later("a,y\n1.200,2\n").unwrap_err().reason.contains("could be"));
}

#[test]
fn further_marks_for_missing_match_by_spelling_or_by_value() {
    let na = |options: &mut ReadOptions| {
        options.notation.na = ["-9999", "n.d.", "#DIV/0!", "-99.9"].map(String::from).into();
    };
    let table = "a,y\nN.D.,1\n#DIV/0!,2\n-9999,3\n-9999.0,4\n5,5\n";
    assert_eq!(first_column(read_with(table, na)), [-1.0, -1.0, -1.0, -1.0, 5.0]);
    assert_eq!(first_column(read_with("n.d.,n.d.\n2,3\n", na)), [-1.0, 2.0]);
    let array = npy("'<f4'", "False", "2,", &[-99.9_f32, 3.0].map(f32::to_le_bytes).concat());
    assert_eq!(first_column(read_with(array, na)), [-1.0, 3.0]);
    let sparse = read_with("-9999 1:2\n1 1:-9999\n2 1:n.d.\n", na).unwrap();
    assert!(sparse.numbers[0] == [None] && sparse.entries[1..].iter().all(|row| row[0].1.is_nan()));
    assert_eq!(read_with("g,y\na,1\nn.d.,2\na,3\n", na).unwrap().texts.concat(), ["a", "", "a"]);
}

#[test]
fn many_numbers_and_one_repeated_word_are_a_numeric_column() {
    let row = |i| if i % 5 == 0 { format!("{i}.5,1\n") } else { "<LOD,1\n".to_owned() };
    let table = "lead,y\n".to_owned() + &(0..200).map(row).collect::<String>();
    assert!(refusal(&table).ends_with("line 3, column \"lead\": \"<LOD\" is not a number"));
    let read = read_with(&table, |options| options.notation.na = vec!["<LOD".into()]);
    assert_eq!(first_column(read)[..6], [0.5, -1.0, -1.0, -1.0, -1.0, 5.5]);
    let few = "kids,y\n".to_owned() + &"1,1\n2,1\nmore,1\nmore,1\nmore,1\n".repeat(9);
    assert_eq!(crate::read(few).unwrap().kinds[0], Kind::Text);
}

#[test]
fn digits_padded_to_one_width_are_codes() {
    let zips = read("zip,y\n00501,1\n02134,2\n90210,3\n00501,4\n").unwrap();
    assert_eq!(zips.texts.concat(), ["00501", "02134", "90210", "00501"]);
    let ids: String = (0..50).map(|i| format!("{i:06},1\n")).collect();
    assert_eq!(read(format!("id,y\n{ids}")).unwrap().kinds[0], Kind::Identifier);
    for numbers in ["0\n1\n0", "05\n7\n120", "01.5\n02.5\n10.0", "10\n20\n30"] {
        assert_eq!(read(format!("x\n{numbers}\n")).unwrap().kinds, [Kind::Number]);
    }
}

#[test]
fn quotes_that_swallow_rows_are_reported_and_can_be_turned_off() {
    for between in [0, 20] {
        let rows = "nut\t2\n".repeat(between);
        let table = format!("item\ty\nnut\t1\n\"big\t3\n{rows}12\"\t4\nnut\t5\n");
        let message = refusal(&table);
        assert!(message.starts_with("data line 3") && message.contains("--no-quotes"), "{message}");
        let all = read_with(&table, |options| options.quotes = Some(false)).unwrap();
        assert_eq!((all.numbers.len(), all.texts[1][0].as_str()), (between + 4, "\"big"));
        assert_eq!(read_with(&table, |x| x.quotes = Some(true)).unwrap().numbers.len(), 3);
    }
    for table in ["a,b,y\nx,x,1\n\"x,x,2\nx,x\",3\nx,x,4\n", "a,y\nx,1\n\"x,2\nx,3\n"] {
        assert!(refusal(table).contains("--no-quotes"), "{table}");
    }
    let address = read("at,y\n\"1 High St, Ely\nUK\",1\nx,2\n").unwrap();
    assert_eq!(address.texts[0], ["1 High St, Ely\nUK"]);
}

#[test]
fn the_headers_of_pandas_are_read_or_asked_about() {
    let labelled = read(",0,1\n0,1,3\n1,2,5\n").unwrap();
    assert_eq!(labelled.names, ["Unnamed: 0", "0", "1"]);
    assert_eq!(
        (labelled.kinds[0], labelled.numbers),
        (Kind::RowLabels, complete(&[[1.0, 3.0], [2.0, 5.0]]))
    );
    for table in [",,x,y\n0,a,1,3\n0,b,2,5\n1,a,3,7\n", ",,0,1\n0,0,1,3\n0,1,2,5\n1,0,3,7\n"] {
        let read = read(table).unwrap();
        assert_eq!((&read.kinds[..2], read.numbers.len()), (&[Kind::RowLabels; 2][..], 3));
    }
    for table in [
        "0,1,2\n5,7,1\n3,3,8\n4,1,1\n",
        "0,1\n0.5,1.0\n1.5,2.0\n2.5,4.0\n",
        "0,1\n4,9\n7,15\n2,5\n",
    ] {
        assert!(refusal(table).ends_with("give --header or --no-header"));
        let rows = |header| read_with(table, |x| x.header = Some(header)).unwrap().numbers.len();
        assert_eq!([rows(true), rows(false)], [3, 4]);
        assert_eq!(read_with(table, |x| x.names = vec!["0".into()]).unwrap().numbers.len(), 3);
    }
    assert_eq!(read("0,1\n1,3\n2,5\n3,7\n").unwrap().numbers.len(), 4);
    let to_predict = read_with("0,1\n4,9\n7,15\n2,5\n", |x| x.names = vec!["a".into(), "b".into()]);
    assert_eq!(to_predict.unwrap().numbers.len(), 4);
}

#[test]
fn the_header_of_r_may_be_one_field_short() {
    let expected = complete(&[[1.5, 3.0], [2.0, 5.0]]);
    for table in ["\"x\" \"y\"\n\"1\" 1.5 3\n\"7\" 2 5\n", "x\ty\n1\t1.5\t3\n2\t2\t5\n"] {
        let read = read(table).unwrap();
        assert_eq!(
            (&read.names[1..], &read.numbers),
            (&["x".to_owned(), "y".into()][..], &expected)
        );
    }
    let unsure = "x,y\n4,1.5,3\n9,2,5\n";
    assert!(refusal(unsure).ends_with("give --row-labels"));
    assert_eq!(read_with(unsure, |options| options.row_labels = true).unwrap().numbers, expected);
}

#[test]
fn a_row_of_units_is_named_with_its_cure() {
    for units in ["kg,m", "[kg],", "(kg),(m)"] {
        let table = format!("a,b\n{units}\n1,2\n3,4\n");
        assert!(refusal(&table).contains("--header-rows 2"), "{units}");
        let cured = read_with(table.repeat(2), |options| options.header_rows = Some(2));
        assert_eq!(cured, read("a,b\n1,2\n3,4\n1,2\n3,4\n"));
    }
}

#[test]
fn joined_files_may_each_start_with_a_byte_order_mark() {
    for header in ["", "g,y\n", "\"g\",\"y\"\n"] {
        let rows = "007,1\n012,2\n007,3\n";
        let joined = read(format!("\u{feff}{header}{rows}").repeat(3));
        assert_eq!(joined, read(format!("{header}{}", rows.repeat(3))));
    }
}

#[test]
fn money_is_read_as_spreadsheets_show_it() {
    let cells = ["$(1,200.50)", "$-", "$-120,000.00", " $ -   ", "($5)", "-$5", "$ (7.25)", "₹3"];
    let table = format!("a;y\n{};1\n", cells.join(";1\n"));
    assert_eq!(first_column(read(table)), [-1200.5, 0.0, -120_000.0, 0.0, -5.0, -5.0, -7.25, 3.0]);
    let euros = "a;y\n-1.200,50 €;1\n-   €;1\n(2,5 €);1\n";
    assert_eq!(first_column(read(euros)), [-1200.5, 0.0, -2.5]);
    assert!(refusal("a,y\n1,1\n2,1\n-$-5,1\n").ends_with("is not a number"));
}
