use ksgd_data::{ReadOptions, Selection};

use crate::{complete, open, read, read_selection, refusal};

#[test]
fn comments_qids_and_blank_lines_are_passed_over() {
    let read =
        read("# about\n1 qid:3 0:2.5\t 7:-1 # note: 9:9\n\n+2 3:1#x\r\n3\n-4e0 1:0").unwrap();
    assert_eq!(read.numbers, complete(&[[1.0], [2.0], [3.0], [-4.0]]));
    assert_eq!(read.entries, [vec![(0, 2.5), (7, -1.0)], vec![(3, 1.0)], vec![], vec![(1, 0.0)]]);
}

#[test]
fn unsorted_repeated_and_huge_ids_mean_what_they_say() {
    assert_eq!(read("7 9:2 4:1\n"), read("7 4:1 9:2\n"));
    assert_eq!(read("6 3:1 3:2\n"), read("6 3:3\n"));
    let huge = read("1 18446744073709551615:1 4294967297:2 1:3\n").unwrap();
    assert_eq!(huge.entries, [[(1, 3.0), ((1 << 32) + 1, 2.0), (u64::MAX, 1.0)]]);
}

#[test]
fn a_row_without_a_target_has_a_missing_one() {
    assert_eq!(read("1 1:2\n 1:3\nNA 1:4\n").unwrap().numbers, [[Some(1.0)], [None], [None]]);
    assert_eq!(read(" 1:2 5:1\n 1:3\n").unwrap().entries[1], [(1, 3.0)]);
    let input = open("1:2 5:1\n1:3\n", &ReadOptions::default()).unwrap();
    assert_eq!(read_selection(input, &Selection::default()).unwrap().entries[1], [(1, 3.0)]);
}

#[test]
fn a_label_with_a_weight_is_refused_by_name() {
    assert!(refusal("1:0.5 3:1\n0:2 3:2\n").contains("line 1: \"1:0.5\" stands where the target"));
    for line in ["3:0.5 1:1\n", "-1:2 1:1\n", "2.5:2 7:1\n", "1:0.5 3:1\n0:2 3:2\n"] {
        let input = open(line, &ReadOptions::default()).unwrap();
        let error = read_selection(input, &Selection::default()).unwrap_err();
        assert!(error.reason.contains("XGBoost's label:weight"), "{error}");
    }
    let input = open("0:1 1:2\n1:3 2:1\n", &ReadOptions::default()).unwrap();
    assert_eq!(read_selection(input, &Selection::default()).unwrap().entries.len(), 2);
}

#[test]
fn a_bad_word_is_reported_with_its_line() {
    for (line, reason) in [
        ("1 2", "\"2\" is not id:value"),
        ("1 2:", "\"2:\" is not id:value"),
        ("1 2:3:4", "\"3:4\" is not a number"),
        ("1 -2:3", "the id \"-2\" is not a whole number"),
        ("1 18446744073709551616:3", "is not a whole number from 0 to 2^64 - 1"),
        ("1 2:inf", "is not a finite number"),
        ("python 2:1", "\"python\" is not a number"),
        ("1,0 2:1", "is a list of class labels"),
    ] {
        let message = refusal(format!("1 1:1\n# comment\n{line}\n"));
        assert!(message.starts_with("data line 3") && message.contains(reason), "{message}");
    }
}

#[test]
fn times_of_day_do_not_make_a_table_sparse() {
    for table in ["n at\n1 12:30\n2 13:45\n", "day,y\n2024-01-31 12:30,1\n2024-01-31 13:45,2\n"] {
        assert_eq!(read(table).unwrap().names.len(), 2, "{table:?}");
    }
}
