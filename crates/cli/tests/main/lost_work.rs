//! No output replaces data, and no row is learned twice.

use crate::{Dir, LINE, assert_close, plane, terms};

#[test]
fn a_glob_after_a_flag_replaces_nothing() {
    let files = [
        ("a.csv", LINE),
        ("b.csv", LINE),
        ("a.libsvm", "3 1:1\n5 1:2\n"),
        ("scored", "prediction,y\n1,2\n"),
    ];
    let dir = Dir::with(&files);
    dir.ok("fit a.csv -o a.ksgd");
    dir.ok("fit b.csv -o b.ksgd");
    let model = dir.read("a.ksgd");
    for call in [
        "fit --predictions a.csv b.csv",
        "fit --predictions scored b.csv",
        "fit --predictions a.ksgd b.csv --resume a.ksgd",
        "fit --plot a.csv b.csv",
        "compare --methods full --plot a.csv b.csv",
        "fit -o a.libsvm b.csv",
        "merge -o a.csv a.ksgd b.ksgd",
    ] {
        dir.fails(call, 2, "exists and is not");
    }
    dir.fails("merge -o a.ksgd b.ksgd b.ksgd", 2, "was not merged from these");
    files.iter().for_each(|(name, content)| assert_eq!(dir.text(name), *content));
    assert_eq!(dir.read("a.ksgd"), model);
}

#[test]
fn a_command_runs_again_over_its_own_outputs() {
    let dir =
        Dir::with(&[("data", &plane(1..=30, 0.1).replacen('b', "\"b,c\"", 1)), ("empty", "")]);
    for call in [
        "fit data -o a --predictions before --plot curve",
        "fit data -o empty --predictions before --target b,c --target y",
        "merge -o both a a",
        "merge -o a a both",
    ] {
        dir.ok(call);
        dir.ok(call);
    }
}

#[test]
#[cfg(unix)]
fn a_redirected_stream_is_a_file_of_the_call() {
    let dir = Dir::with(&[("f", "prediction\n1\n2\n"), ("line", LINE)]);
    dir.ok("fit line -o model");
    for script in ["ksgd fit - --predictions f < f", "ksgd predict model line >> line"] {
        assert_eq!(dir.shell(script).status.code(), Some(2), "{script}");
    }
    assert_eq!([dir.text("f"), dir.text("line")], ["prediction\n1\n2\n", LINE]);
}

#[test]
#[cfg(target_os = "linux")]
fn an_open_descriptor_is_appended_to() {
    for (path, redirection) in [("/dev/stdout", ">>"), ("/dev/stderr", "2>>"), ("/dev/fd/3", "3>>")]
    {
        let dir = Dir::with(&[("line", LINE), ("log", "1,2\n3,4\n")]);
        let script = format!("ksgd fit line -q --predictions {path} {redirection} log");
        assert!(dir.shell(&script).status.success());
        let log = dir.text("log");
        assert!(log.starts_with("1,2\n3,4\nprediction\n") && log.lines().count() == 8, "{log}");
    }
}

#[test]
#[cfg(unix)]
fn a_dangling_link_is_written_through_with_the_usual_mode() {
    let dir = Dir::with(&[("line", LINE)]);
    std::os::unix::fs::symlink("real", dir.path("link")).unwrap();
    dir.ok("fit line -o link");
    let mode = |name| dir.path(name).metadata().unwrap().permissions();
    assert!(dir.path("link").is_symlink());
    assert_eq!(mode("real"), mode("line"));
}

#[test]
#[cfg(target_os = "linux")]
fn a_model_that_is_mounted_by_itself_is_refused_before_any_row_is_read() {
    let dir = Dir::with(&[("bad", "x,y\n1,2\n2,oops\n"), ("real", ""), ("model", "")]);
    let mounted =
        |then| dir.shell(&format!("unshare -rm sh -c 'mount --bind real model && {then}'"));
    if !mounted("true").status.success() {
        return eprintln!("SKIPPED: this user cannot mount");
    }
    let message = String::from_utf8(mounted("ksgd fit bad -o model").stderr).unwrap();
    assert!(message.contains("mount its folder"), "{message}");
}

#[test]
fn a_fit_that_a_bad_line_stopped_goes_on_once_the_line_is_gone() {
    let clean = plane(1..=200, 0.1);
    let rest = plane(151..=200, 0.1).replace("a,b,y", "1,oops,2");
    let dir = Dir::with(&[("data", &(plane(1..=150, 0.1) + &rest))]);
    dir.fails("fit data -o model --checkpoint-every 70", 1, "line 152");
    dir.write("data", clean.replacen("\n1.0", "\n7.0", 1));
    dir.fails("fit data --resume model", 1, "has changed within the 140 rows");
    assert_eq!(dir.json("fit data --resume model --again")["rows"], 340);
    dir.write("data", clean);
    let resumed = dir.json("fit data --resume model");
    assert_eq!(resumed["rows"], 200);
    assert_close(&terms(&resumed), &terms(&dir.json("fit data")));
}

#[test]
fn a_daily_job_learns_each_row_once() {
    let dir = Dir::with(&[("first", &plane(1..=50, 0.1))]);
    dir.ok("fit first -o model");
    let job = "fit today --resume model -o model";
    let rows_after = |today: &str| {
        dir.write("today", today);
        dir.json(job)["rows"].clone()
    };
    assert_eq!(rows_after(&plane(51..=100, 0.1)), 100);
    assert!(dir.run(job, 0).1.contains("today: passing over all 50 rows"));
    assert_eq!(rows_after(plane(101..=150, 0.1).trim_end()), 150);
    assert_eq!(rows_after(&plane(101..=180, 0.1)), 180);
    assert_eq!(rows_after(&plane(1..=50, 0.1)), 180);
    dir.write("today", plane(102..=190, 0.1));
    dir.fails(job, 1, "has changed within the 80 rows");
    dir.write("all", plane(1..=180, 0.1));
    assert_close(&terms(&dir.json("summary model")), &terms(&dir.json("fit all")));
    assert_eq!(dir.json("fit first --resume model --again")["rows"], 230);
}

#[test]
fn files_of_every_kind_are_known_again_also_by_a_merged_model() {
    use std::io::Write;
    let dir = Dir::with(&[("sparse", "3 1:1\n5 1:2\n# end\n")]);
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packer.write_all(b"1,3\r\n2,5\r\n").unwrap();
    dir.write("packed", packer.finish().unwrap());
    let header =
        b"\x93NUMPY\x01\0\x3a\0{'descr': '|u1', 'fortran_order': False, 'shape': (2, 2)}\n";
    dir.write("array", [&header[..], &[3, 7, 4, 9]].concat());
    for file in ["sparse", "packed", "array"] {
        dir.ok(&format!("fit {file} -o {file}.ksgd"));
        assert_eq!(dir.json(&format!("fit {file} --resume {file}.ksgd"))["rows"], 2, "{file}");
    }
    dir.ok("merge packed.ksgd array.ksgd -o both");
    assert_eq!(dir.json("fit array packed --resume both")["rows"], 4);
}
