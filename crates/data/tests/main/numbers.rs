use ksgd_data::{Decimal, ReadOptions, Selection};
use rand::RngExt;

use crate::{complete, open, read, read_selection, refusal, seeded};

fn random_decimal(rng: &mut impl RngExt) -> String {
    let length = rng.random_range(1..=25);
    let mut text: String = (0..length).map(|_| rng.random_range('0'..='9')).collect();
    if rng.random_bool(0.3) {
        let zeros = rng.random_range(0..=length.min(8));
        text.replace_range(..zeros, &"0".repeat(zeros));
    }
    if rng.random_bool(0.8) {
        text.insert(rng.random_range(0..=length), '.');
    }
    if rng.random_bool(0.1) {
        text += &format!("e{}", rng.random_range(-30..30));
    }
    ["", "", "-", "+"][rng.random_range(0..4)].to_owned() + &text
}

#[test]
fn decimals_of_every_length_have_the_bits_that_the_standard_parser_gives() {
    let mut rng = seeded(1);
    let mut cells: Vec<_> = (0..200_000).map(|_| random_decimal(&mut rng)).collect();
    // Halfway between two doubles, and the nearest decimals on either side.
    for (shift, fraction) in [(53, ""), (52, ".5"), (51, ".25"), (51, ".249"), (51, ".251")] {
        cells.extend((0..8).map(|odd| format!("0{}{fraction}", (1_u64 << shift) + odd)));
    }
    for (mark, decimal) in [(".", Decimal::Point), (",", Decimal::Comma)] {
        let table: String =
            cells.chunks(4).map(|row| row.join(";").replace('.', mark) + "\n").collect();
        let options = ReadOptions { decimal: Some(decimal), ..ReadOptions::default() };
        let read = crate::read_all(open(table, &options).unwrap()).unwrap();
        assert_eq!(read.numbers.len() * 4, cells.len());
        for (cell, value) in cells.iter().zip(read.numbers.concat()) {
            assert_eq!(value.unwrap().to_bits(), cell.parse::<f64>().unwrap().to_bits(), "{cell}");
        }
    }
}

#[test]
fn runs_of_single_digits_are_read_among_other_numbers() {
    let mut rng = seeded(2);
    let others = ["10", "-1", "1.5", "0.00", "10.", "1e1", "+1", "255", "-0.0", " 1", "NaN"];
    for (delimiter, line_end, mark) in [(",", "\n", "."), ("\t", "\r\n", "."), (";", "\n", ",")] {
        let mut row = |suffix: &str| -> Vec<String> {
            let cell = |_| match rng.random_range(0..200) {
                other @ ..11 => others[other].into(),
                digit => format!("{}{suffix}", digit % 10),
            };
            (0..37).map(cell).collect()
        };
        let rows: Vec<_> = (0..300).map(|index| row(["", ".0"][index % 2])).collect();
        let table: String = rows.iter().map(|row| row.join(delimiter) + line_end).collect();
        let number = |cell: &String| cell.trim().parse().ok().filter(|x: &f64| !x.is_nan());
        let expected: Vec<Vec<_>> = rows.iter().map(|x| x.iter().map(number).collect()).collect();
        assert_eq!(read(table.replace('.', mark)).unwrap().numbers, expected);
    }
}

#[test]
fn a_number_with_one_wrong_byte_is_refused() {
    let options = ReadOptions { header: Some(true), delimiter: Some(b';'), ..Default::default() };
    let selection = Selection { numbers: vec![0, 1], texts: vec![] };
    for good in ["12.34", "1234567.8", "1.23456789012", "1.2345678901234567"] {
        for (at, wrong) in (1..good.len()).flat_map(|x| b"./:-x\0\xb1\xfe".map(|byte| (x, byte))) {
            let mut cell = good.as_bytes().to_vec();
            cell.insert(at, wrong);
            // Cells near the ends of the text are read in another way than the rest.
            let long = b"0.12345678901234567;0.12345678901234567\n";
            let row = [&b"0.5;1\n"[..], long][at % 2];
            let table = [b"a;b\n", row, &cell[..], b";1\n", row].concat();
            let error = read_selection(open(table, &options).unwrap(), &selection).unwrap_err();
            assert!(error.to_string().starts_with("data line 3, column \"a\""), "{error}");
        }
    }
}

#[test]
fn quoted_numbers_are_numbers() {
    let table = "\"a\",\"b\"\n\"1\",\"-2.5\"\n\"0.12345678901234567\",\" 1e3 \"\n";
    let expected = [[1.0, -2.5], [0.123_456_789_012_345_66, 1000.0]];
    assert_eq!(read(table).unwrap().numbers, complete(&expected));
}

#[test]
fn numbers_are_read_as_spreadsheets_show_them() {
    let table = "a;b\n$1,200.50;(35)\n−2.5;12%\n1\u{a0}000.5;-€3\nTRUE;false\n2.5-;1-\n";
    let expected = [[1200.5, -35.0], [-2.5, 0.12], [1000.5, -3.0], [1.0, 0.0], [-2.5, -1.0]];
    assert_eq!(read(table).unwrap().numbers, complete(&expected));
}

#[test]
fn a_decimal_comma_makes_points_group_thousands() {
    let expected = complete(&[[1234.0, 0.5], [1234.5, 2.0]]);
    assert_eq!(read("a;b\n1.234;0,5\n1.234,5;2\n").unwrap().numbers, expected);
    assert_eq!(read("a,b\n\"1,234\",0.5\n\"1,234.5\",2\n").unwrap().numbers, expected);
}

#[test]
fn a_number_with_two_readings_is_refused_with_both() {
    assert!(refusal("a;b\n1,234;2\n5,678;3\n").contains("could be 1234 or 1.234; give --decimal"));
    assert!(refusal("a;b\n1,5;2,5\n1.25;3\n").contains("with this file's decimal comma"));
}

#[test]
fn every_spelling_of_a_missing_value_is_missing() {
    let words = ["", "NA", "n/a", "NaN", "nan", "NULL", "None", "?", "-", "#N/A", "\\N", "\"\""];
    let table: String = words.iter().map(|word| format!("{word},1\n")).collect();
    let read = read(format!("a,b\n1,1\n{table}")).unwrap();
    assert_eq!(read.numbers[1..], vec![vec![None, Some(1.0)]; words.len()]);
}

#[test]
fn infinities_and_units_are_refused() {
    assert!(refusal("a,b\n1,2\ninf,3\n").ends_with("\"inf\" is not a finite number"));
    assert!(refusal("a,b\n1,2\n1e999,3\n").ends_with("\"1e999\" is not a finite number"));
    assert!(refusal("a,b\n1 kg,2\n2.5 kg,3\n").ends_with("\"1 kg\" is not a number"));
}
