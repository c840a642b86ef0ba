//! Folders, their partition columns, and Parquet's types.

use std::path::Path;

use ksgd_data::{Dataset, Kind, ReadOptions, Result, Selection};

use crate::{Read, complete, read_all, read_selection};

fn folder(files: &[(&str, &[u8])]) -> tempfile::TempDir {
    let dir = tempfile::tempdir().unwrap();
    for (name, content) in files {
        let path = dir.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }
    dir
}

fn read_folder(path: &Path) -> Result<Vec<Read>> {
    let mut options = ReadOptions::default();
    let files = Dataset::new(&[path], &options)?;
    (0..files.paths().len()).map(|index| read_all(files.open(index, &mut options)?)).collect()
}

#[test]
fn a_folder_is_its_files_in_natural_order_with_their_partition_columns() {
    let dir = folder(&[
        ("shop=New%20York/year=2024/part.10.csv", b"x,y\n3,4\n"),
        ("shop=New%20York/year=2024/part.2.csv", b"x,y\n1,2\n"),
        ("shop=New%20York/year=2024/.part.2.csv.crc", b"\0\0"),
        ("shop=__HIVE_DEFAULT_PARTITION__/year=__HIVE_DEFAULT_PARTITION__/a", b"x,y\n5,6\n"),
        ("_SUCCESS", b""),
        ("_temporary/0/part", b"x,y\n9,9\n"),
    ]);
    let parts = read_folder(dir.path()).unwrap();
    assert_eq!((parts.len(), parts[0].names.join(" ")), (3, "shop year x y".into()));
    assert_eq!(parts[0].numbers, complete(&[[2024.0, 1.0, 2.0]]));
    assert_eq!(parts[1].texts, [["New York"]]);
    assert_eq!((&parts[2].texts[0][0][..], parts[2].numbers[0][0]), ("", None));
}

#[test]
fn partition_columns_go_wherever_the_selection_puts_them() {
    let dir = folder(&[("a=1/b=2/part", b"x,y,g\n3,4,u\n5,6,v\n")]);
    let files = Dataset::new(&[dir.path()], &ReadOptions::default()).unwrap();
    let read = |numbers: &[usize], texts: &[usize]| {
        let selection = Selection { numbers: numbers.into(), texts: texts.into() };
        read_selection(files.open(0, &mut ReadOptions::default()).unwrap(), &selection).unwrap()
    };
    assert_eq!(
        read(&[3, 1, 2, 0], &[]).numbers,
        complete(&[[4.0, 2.0, 3.0, 1.0], [6.0, 2.0, 5.0, 1.0]])
    );
    let mixed = read(&[1], &[4, 0]);
    assert_eq!(mixed.numbers, complete(&[[2.0], [2.0]]));
    assert_eq!(mixed.texts, [["u", "1"], ["v", "1"]]);
    assert_eq!(mixed.kinds[..2], [Kind::Number; 2]);
}

#[test]
fn a_folder_that_is_not_just_its_files_is_refused() {
    for (name, reason) in
        [("_delta_log/0.json", "Delta"), ("_SUCCESS", "no files"), ("k=1/a", "svmlight")]
    {
        let error = read_folder(folder(&[(name, b"1 1:2\n")]).path()).unwrap_err();
        assert!(error.reason.contains(reason), "{error}");
    }
}

/// The files are those that `tests/parquet/write.py` makes with pyarrow.
#[cfg(feature = "parquet")]
mod parquet {
    use ksgd_data::Input;

    use super::*;

    fn fixture(name: &str) -> Vec<u8> {
        std::fs::read(format!("{}/tests/parquet/{name}.parquet", env!("CARGO_MANIFEST_DIR")))
            .unwrap()
    }

    fn select(name: &str, selection: &Selection, options: &ReadOptions) -> Read {
        let dir = folder(&[("file", &fixture(name))]);
        read_selection(Input::open(&dir.path().join("file"), options).unwrap(), selection).unwrap()
    }

    #[test]
    fn kinds_come_from_enough_rows() {
        use Kind::{Empty, Number, Text, Unreadable};
        let [empty, tiny, groups] = ["empty", "tiny", "groups"].map(fixture);
        for files in [
            &[("0", &empty[..]), ("1", &tiny), ("2", &groups)][..],
            &[("0", &tiny), ("1", &groups)],
            &[("0", &groups)],
        ] {
            let parts = read_folder(folder(files).path()).unwrap();
            assert_eq!(parts[0].kinds, [Text, Text, Number, Empty, Unreadable]);
        }
    }

    #[test]
    fn times_are_seconds_in_whatever_unit_they_are_stored() {
        let (all, mut options) =
            (Selection { numbers: (0..8).collect(), texts: vec![] }, ReadOptions::default());
        let moment = 1_709_209_800.0;
        let expected = [90.0, 90.0, 90.0, 90.0, moment, moment, moment, moment - 45_000.0];
        assert_eq!(select("types", &all, &options).numbers, complete(&[expected]));
        options.notation.stored_times = true;
        assert_eq!(select("types", &all, &options).numbers[0][1], Some(90_000.0));
    }

    #[test]
    fn values_are_the_levels_that_a_table_has() {
        let some = Selection { numbers: vec![], texts: (6..12).collect() };
        let texts = select("types", &some, &ReadOptions::default()).texts.concat().join("|");
        let ids = "-9007199254740993|18446744073709551615|123456789012345678901";
        assert_eq!(texts, format!("2024-02-29 12:30:00|2024-02-29|{ids}|0.1"));
    }

    #[test]
    fn a_changed_page_and_joined_files_are_refused() {
        let (mut changed, joined) = (fixture("checked"), fixture("checked").repeat(2));
        assert!(read_folder(folder(&[("file", &changed)]).path()).is_ok());
        let value = changed.windows(8).position(|x| x == 1234.5_f64.to_le_bytes()).unwrap();
        changed[value + 5] ^= 1;
        for (bytes, reason) in [(changed, "checksum"), (joined, "joined")] {
            let error = read_folder(folder(&[("file", &bytes)]).path()).unwrap_err();
            assert!(error.reason.contains(reason), "{error}");
        }
    }
}
