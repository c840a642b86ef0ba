//! Memory does not follow the size of a Parquet folder.

use std::alloc::{GlobalAlloc, Layout, System};
use std::fs::File;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use ksgd::{Options, Regression, Roles, Solver};
use ksgd_data::{Bound, Dataset, ReadOptions};
use parquet::data_type::DoubleType;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;

const GROUP_ROWS: usize = 20_000;

static IN_USE: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);

#[global_allocator]
static ALLOCATOR: Counting = Counting;

struct Counting;

#[expect(unsafe_code, reason = "an allocator's trait is unsafe")]
// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        PEAK.fetch_max(IN_USE.fetch_add(layout.size(), Relaxed) + layout.size(), Relaxed);
        // SAFETY: the caller keeps the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        IN_USE.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the caller keeps the same contract.
        unsafe { System.dealloc(pointer, layout) }
    }
}

fn write_file(path: &Path, groups: usize) {
    let schema = "message rows { required double a; required double b; required double y; }";
    let schema = parse_message_type(schema).unwrap().into();
    let mut file =
        SerializedFileWriter::new(File::create(path).unwrap(), schema, Default::default()).unwrap();
    for _ in 0..groups {
        let mut group = file.next_row_group().unwrap();
        for period in [7, 101, 997] {
            let values: Vec<_> = (0..GROUP_ROWS).map(|row| (row % period) as f64).collect();
            let mut column = group.next_column().unwrap().unwrap();
            column.typed::<DoubleType>().write_batch(&values, None, None).unwrap();
            column.close().unwrap();
        }
        group.close().unwrap();
    }
    file.close().unwrap();
}

/// The most bytes in use while a folder of so many files and row groups is fitted, as the program does it.
fn peak_of_fit(files: usize, groups: usize) -> usize {
    let folder = tempfile::tempdir().unwrap();
    let path = |index: usize| {
        folder.path().join(format!("shop={}/{index}.parquet", ["east", "west"][index % 2]))
    };
    (0..2).for_each(|index| std::fs::create_dir(path(index).parent().unwrap()).unwrap());
    write_file(&path(0), groups);
    (1..files).for_each(|index| std::fs::hard_link(path(0), path(index)).unwrap());

    let before = IN_USE.load(Relaxed);
    PEAK.store(before, Relaxed);
    let mut reading = ReadOptions { threads: 1, ..ReadOptions::default() };
    let dataset = Dataset::new(&[folder.path()], &reading).unwrap();
    let formula = Some("y ~ a * shop + log1p(b)".into());
    let mut model = Regression::new(Options { formula, ..Options::default() }).unwrap();
    model.begin_fit();
    for index in 0..files {
        let input = dataset.open(index, &mut reading).unwrap();
        let mut bound =
            Bound::new(&input, model.bind_to_learn(&input.schema(), &Roles::default()).unwrap());
        let mut batches = input.read(&bound.selection()).unwrap();
        while let Some(batch) = batches.next_batch().unwrap() {
            let learn = |bound: &mut Bound, rows| {
                bound.give(batch, rows, |bound, frame| model.learn_frame(bound, frame, None))
            };
            bound.give_all(batch, learn).unwrap();
        }
    }
    assert!(!model.end_pass().unwrap());
    assert_eq!(model.rows() as usize, files * groups * GROUP_ROWS);
    PEAK.load(Relaxed) - before
}

#[test]
fn a_parquet_folder_of_ten_times_the_size_takes_no_more_memory() {
    let mut alone = Command::new(std::env::current_exe().unwrap());
    let output = alone.args(["--ignored", "--exact", "memory::peaks_are_alike"]).output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(report.contains("ok. 1 passed"), "{report}");
}

#[test]
#[ignore = "the test above runs it in a process of its own, since the bytes of every thread count"]
fn peaks_are_alike() {
    // How many batches wait in the queue depends on the threads' pace. The rows take 58 MB.
    const QUEUE: usize = 4 << 20;
    let usual = peak_of_fit(2, 6);
    for (files, groups) in [(20, 6), (2, 60)] {
        let peak = peak_of_fit(files, groups);
        assert!(
            peak < usual + QUEUE,
            "{peak} bytes for {files} files of {groups} groups, against {usual}"
        );
    }
}
