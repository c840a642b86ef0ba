//! Seeded mutation of small files. Set `KSGD_FUZZ_ROUNDS` for a longer run.

use std::io::Read;

use ksgd_data::{Input, Place, ReadOptions};
use rand::RngExt;

use crate::binary::npy;
use crate::{read, read_all, seeded};

const TOKENS: [&[u8]; 30] = [
    b",",
    b";",
    b"\t",
    b" ",
    b"\n",
    b"\r",
    b"\r\n",
    b"\"",
    b"\"\"",
    b":",
    b"#",
    b"# ",
    b".",
    b"-",
    b"e",
    b"0",
    b"99999999999999999999",
    b"NA",
    b"Total",
    b"qid:",
    b"sep=",
    b"\0",
    b"\xff",
    b"\xef\xbb\xbf",
    b"(",
    b"%",
    b"$",
    b".000",
    b"1e308",
    b"```",
];

fn seeds() -> Vec<Vec<u8>> {
    vec![
        b"Title\n\nx,name,y\n1.5,\"a,\"\"b\"\"\n\",2\n-3,c,4e2\nNA,c,5\nTotal,,7\n".into(),
        b"x;y\r\n1,5;1.234,5\r\n2;3\r\n;\r\n".into(),
        b"\"x\" \"y\"\n\"1\" 007 $(1,200.5)\n\"2\" 012 $-\n".into(),
        b",0,1\n0,1.200,a\n1,950,\"b\n2,3,c\"\n".into(),
        b"Data: a b\n 1  2.5\n 3 \t4\n".into(),
        b"# c\n1 qid:1 3:2.5 1:1 # d\n-2 7:1e3 7:1\n 2:nan\n".into(),
        npy("'<f4'", "False", "2, 2", &[63; 16]),
        npy("[('a', '<i2'), ('b', '|u1')]", "False", "2,", &[1; 6]),
    ]
}

fn mutated(mut bytes: Vec<u8>, rng: &mut impl RngExt) -> Vec<u8> {
    for _ in 0..rng.random_range(1..6) {
        let start = rng.random_range(0..=bytes.len());
        let end = bytes.len().min(start + rng.random_range(0..4));
        match rng.random_range(0..10) {
            0 => bytes.truncate(start),
            1 => drop(bytes.splice(start..start, bytes[start / 2..end].to_vec())),
            2 => drop(bytes.splice(start..end, [rng.random()])),
            3 => drop(bytes.drain(start..end)),
            _ => drop(bytes.splice(start..end, TOKENS[rng.random_range(0..TOKENS.len())].to_vec())),
        }
    }
    bytes
}

/// The input is read or refused without a panic, and a refusal names a line that exists.
fn check(bytes: &[u8]) {
    let shown = bytes.escape_ascii();
    let outcome = std::panic::catch_unwind(|| read(bytes));
    match outcome.unwrap_or_else(|_| panic!("a panic on b\"{shown}\"")) {
        Ok(read) if !bytes.starts_with(b"\x93") => {
            assert!(read.numbers.concat().iter().flatten().all(|x| x.is_finite()), "b\"{shown}\"");
        }
        Ok(_) => {}
        Err(error) => {
            assert!(!error.reason.contains("damaged"), "a thread's panic on b\"{shown}\"");
            if let Some(Place::Line(line)) = error.place {
                let lines = bytes.split(|byte| b"\r\n".contains(byte)).count() as u64;
                assert!((1..=lines).contains(&line), "{error} on b\"{shown}\"");
            }
        }
    }
}

#[test]
fn mutated_files_are_read_or_refused() {
    let mut rng = seeded(3);
    for _ in 0..rounds() {
        seeds().into_iter().for_each(|seed| check(&mutated(seed, &mut rng)));
    }
}

/// Hands over a few bytes at a time.
struct Dribble(std::io::Cursor<Vec<u8>>, usize);

impl Read for Dribble {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        self.0.by_ref().take(self.1 as u64).read(buffer)
    }
}

#[test]
fn a_pipe_reads_alike_however_its_bytes_arrive() {
    let mut rng = seeded(4);
    let head = "s,x\n".to_owned() + &format!("{},1\n", "a".repeat(1000)).repeat(1100);
    for _ in 0..20 {
        let tail = mutated(b"\"b\r\n\"\"\",2\r\n\r\n c ,3\rTotal,4\n".repeat(20), &mut rng);
        let whole = [head.as_bytes(), &tail].concat();
        let slow = std::io::Cursor::new(head.clone()).chain(Dribble(std::io::Cursor::new(tail), 3));
        let input = Input::from_reader("data", slow, &ReadOptions::default());
        assert!(input.and_then(read_all) == read(&whole), "{}", whole[head.len()..].escape_ascii());
    }
}

#[test]
#[cfg_attr(not(feature = "parquet"), ignore = "needs the parquet feature")]
fn damaged_parquet_files_are_read_or_refused() {
    let Some(dir) = ksgd_testdata::shared_dir("damaged Parquet") else { return };
    let (mut rng, file) = (seeded(5), tempfile::NamedTempFile::new().unwrap());
    for name in ["alltypes_plain", "datapage_v2.snappy", "int32_decimal"] {
        let whole = std::fs::read(dir.join(format!("formats/parquet/{name}.parquet"))).unwrap();
        let mut is_refused = || {
            let mut bytes = whole.clone();
            bytes[rng.random_range(5..whole.len())] = rng.random();
            std::fs::write(&file, bytes).unwrap();
            Input::open(file.path(), &ReadOptions::default()).and_then(read_all).is_err()
        };
        assert!((0..rounds() / 3).filter(|_| is_refused()).count() > 0, "{name}");
    }
}

fn rounds() -> usize {
    std::env::var("KSGD_FUZZ_ROUNDS").map_or(600, |rounds| rounds.parse().unwrap())
}
