use std::io::{Read, Write};
use std::sync::atomic::Ordering;

use flate2::write::GzEncoder;
use ksgd_data::{Input, LONGEST_LINE, MOST_COLUMNS, Place, ReadOptions, Selection};

use crate::{read, read_all, refusal};

fn long_table(rows: usize) -> String {
    "a,b\r\n".to_owned() + &(0..rows).map(|i| format!("{i},{}.5\r\n", i % 97)).collect::<String>()
}

fn both() -> Selection {
    Selection { numbers: vec![0, 1], texts: vec![] }
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn compressed_files_read_like_plain_ones_and_are_refused_if_cut() {
    let table = long_table(5000);
    let (first, second) = table.as_bytes().split_at(1001);
    let zstd = |bytes| zstd::encode_all(bytes, 1).unwrap();
    let pzstd = [b"P*M\x18\x04\0\0\0size".into(), zstd(table.as_bytes())].concat();
    for packed in
        [[gzip(first), gzip(second)].concat(), [zstd(first), zstd(second)].concat(), pzstd]
    {
        assert_eq!(read(&packed), read(&table));
        assert_eq!(refusal(&packed[..packed.len() - 9]), "data: the file is cut short");
    }
}

#[test]
fn a_file_is_cut_into_the_same_batches_on_any_number_of_threads() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, long_table(300_000)).unwrap();
    let starts = |threads| {
        let options = ReadOptions { threads, ..ReadOptions::default() };
        let mut batches = Input::open(file.path(), &options).unwrap().read(&both()).unwrap();
        let mut starts = Vec::new();
        while let Some(batch) = batches.next_batch().unwrap() {
            assert_eq!(batch.numbers()[0], batch.rows_before() as f64);
            assert_eq!(batch.place(0), Place::Line(batch.rows_before() + 2));
            starts.push(batch.rows_before());
        }
        starts
    };
    assert!(starts(1).len() > 5);
    assert_eq!(starts(1), starts(5));
}

#[test]
fn a_live_pipe_hands_over_each_line_before_the_next_is_sent() {
    let (reader, mut writer) = std::io::pipe().unwrap();
    writer.write_all(b"a,b\r\n0,1\r").unwrap();
    let options = ReadOptions { live: true, ..ReadOptions::default() };
    let mut batches = Input::from_reader("pipe", reader, &options).unwrap().read(&both()).unwrap();
    for row in 0..20 {
        let batch = batches.next_batch().unwrap().unwrap();
        assert_eq!(
            (batch.numbers(), batch.place(0)),
            (&[row as f64, 1.0][..], Place::Line(row + 2))
        );
        write!(writer, "\n{},1\r", row + 1).unwrap();
    }
}

#[test]
fn a_stopped_pipe_keeps_its_whole_rows_and_drops_a_part_of_one() {
    let (reader, mut writer) = std::io::pipe().unwrap();
    writer.write_all(b"a,b\n1,2\n3,4\n5,6").unwrap();
    let options = ReadOptions { live: true, ..ReadOptions::default() };
    let input = Input::from_reader("pipe", reader, &options).unwrap();
    options.stop.store(true, Ordering::Relaxed);
    assert_eq!(read_all(input), read("a,b\n1,2\n3,4\n"));
}

#[test]
fn a_stopped_pipe_that_is_compressed_keeps_its_rows_when_its_writer_dies() {
    let (reader, writer) = std::io::pipe().unwrap();
    let mut packer = GzEncoder::new(writer, flate2::Compression::fast());
    packer.write_all(b"a,b\n1,2\n3,4\n").and_then(|()| packer.flush()).unwrap();
    let options = ReadOptions { live: true, ..ReadOptions::default() };
    let mut batches = Input::from_reader("pipe", reader, &options).unwrap().read(&both()).unwrap();
    assert_eq!(batches.next_batch().unwrap().unwrap().rows(), 2);
    options.stop.store(true, Ordering::Relaxed);
    drop(std::mem::replace(packer.get_mut(), std::io::pipe().unwrap().1));
    assert!(batches.next_batch().unwrap().is_none());
}

#[test]
fn the_rows_before_a_bad_one_are_handed_over() {
    let input = crate::open("a,b\n1,2\n3,x\n5,6\n", &ReadOptions::default()).unwrap();
    let mut batches = input.read(&both()).unwrap();
    assert_eq!(batches.next_batch().unwrap().unwrap().numbers(), [1.0, 2.0]);
    assert_eq!(batches.next_batch().unwrap_err().place, Some(Place::Line(3)));
}

#[test]
fn an_endless_line_is_refused_at_the_limit() {
    for start in [String::new(), long_table(200_000) + "1,\""] {
        let endless = std::io::Cursor::new(start).chain(std::io::repeat(b'7'));
        let input = Input::from_reader("pipe", endless, &ReadOptions::default());
        let message = input.and_then(read_all).unwrap_err().to_string();
        assert!(message.contains(&format!("longer than {} MiB", LONGEST_LINE >> 20)), "{message}");
    }
}

#[test]
fn too_many_columns_are_refused() {
    assert!(refusal("1,".repeat(MOST_COLUMNS) + "1\n").contains("columns, the limit"));
}

#[test]
fn files_of_other_kinds_are_named() {
    assert!(refusal(b"PK\x03\x04rest").contains(".xlsx"));
    assert!(refusal(b"BZh91AY&SY").contains("bzcat"));
    assert!(refusal(b"BZh11AY&SY").contains("bzcat"));
    assert!(refusal(b"\x04\x22\x4d\x18\x64").contains("lz4cat"));
    assert!(refusal([&[b'a'; 257][..], b"ustar\0"].concat()).contains("tar archive"));
    assert!(refusal((0..=250).rev().collect::<Vec<u8>>()).contains("not text"));
    assert!(refusal([0; 100]).contains("not text"));
    assert!(read("").unwrap().names.is_empty());
}
