//! Knowing how far a file was read, after it has changed.

use std::path::Path;

use ksgd_data::{Input, Mark, ReadOptions, Selection};
use rand::RngExt;

use crate::seeded;

fn options() -> ReadOptions {
    ReadOptions { marks: true, ..ReadOptions::default() }
}

fn open(path: &Path, content: impl AsRef<[u8]>) -> Input {
    std::fs::write(path, content).unwrap();
    Input::open(path, &options()).unwrap()
}

fn table(rows: std::ops::Range<usize>, end: &str) -> String {
    format!("n,y{end}") + &rows.map(|n| format!("{n},{}{end}", n % 97)).collect::<String>()
}

#[test]
fn a_mark_is_the_checksum_of_the_lines_before_it() {
    let (file, mut rng) = (tempfile::NamedTempFile::new().unwrap(), seeded(6));
    // Each of these starts moves the cuts between batches, until one falls inside a line end.
    for start in 0..9 {
        let text = table(start..100_000, "\r\n");
        let mut batches = open(file.path(), &text).read(&Selection::default()).unwrap();
        while let Some(batch) = batches.next_batch().unwrap() {
            for rows in [1, rng.random_range(1..=batch.rows()), batch.rows()] {
                let mark = batch.mark(rows);
                let before = &text[..mark.bytes as usize];
                assert_eq!(mark.checksum, crc32fast::hash(before.as_bytes()));
                assert_eq!(mark.lines, 1 + batch.rows_before() + rows as u64);
                assert_eq!(before.lines().count() as u64, mark.lines);
                assert_eq!(batch.rows_before_mark(&mark), rows);
            }
        }
    }
}

#[test]
fn a_mark_is_found_again_only_if_nothing_before_it_has_changed() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let last_mark = |text: &str| {
        let all = Selection { numbers: vec![0, 1], texts: vec![] };
        open(file.path(), text).read(&all).unwrap().next_batch().unwrap().map(|x| x.mark(x.rows()))
    };
    let marks: Vec<Mark> =
        ["n,y\n1,2\n3,4\nbad,5\n6,7\n", "n,y\n1,2"].into_iter().flat_map(last_mark).collect();
    for (text, found) in [
        ("n,y\n1,2\n3,4\n6,7\n", Some((0, true))),
        ("n,y\n1,2\n3,4", Some((0, false))),
        ("n,y\n1,2\n3,5\n", Some((1, true))),
        ("n,y\n1,25\n3,4\n", None),
    ] {
        assert_eq!(open(file.path(), text).furthest(&marks, &options()), Ok(found), "{text:?}");
    }
}

#[test]
fn an_edited_file_resembles_itself_and_new_rows_do_not() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let signature = |text: String| open(file.path(), text).signature().unwrap().clone();
    for rows in [20, 5000] {
        let likeness = signature(table(0..rows, "\n")).likeness();
        assert!(signature(table(0..rows, "\n").replacen("\n3,3", "", 1)).resembles(&likeness));
        assert!(!signature(table(rows..2 * rows, "\n")).resembles(&likeness));
    }
}
