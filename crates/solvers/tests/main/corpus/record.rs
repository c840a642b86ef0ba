//! Records the corpus. It is meant for release 0.1.0 alone.

use std::fs;

use ksgd::{Options, ReducedKernel, ReducedKsgd, ReducedOptions, Regression, Save, Solver};
use serde_json::{Value, json};

use super::case::{Case, Model, with_type};
use super::stream::Stream;

fn dense(columns: usize, targets: usize) -> Stream {
    Stream { columns, targets, ..Stream::default() }
}

fn sparse(columns: usize, targets: usize) -> Stream {
    Stream { entries: 3, ..dense(columns, targets) }
}

fn weighted(stream: Stream) -> Stream {
    Stream { weighted: true, ..stream }
}

fn collinear(stream: Stream) -> Stream {
    Stream { collinear: true, ..stream }
}

fn narrow_until(early_rows: usize, early_columns: usize, stream: Stream) -> Stream {
    Stream { early_rows, early_columns, ..stream }
}

struct Take {
    path: String,
    options: Value,
    case: Case,
    model: Regression,
}

/// `name` is `method/case`, and `options` is `name=value ...`.
fn take(name: &str, options: &str, stream: Stream, naming: &str) -> Take {
    let (mut parsed, mut listed) = (Options::default(), json!({}));
    parsed.set("method", name.split('/').next().unwrap()).unwrap();
    for (name, text) in options.split_whitespace().map(|pair| pair.split_once('=').unwrap()) {
        parsed.set(name, text).unwrap();
        listed[name] = text.into();
    }
    let mut model = Regression::with_targets(parsed, ["y", "é z", "w"][..stream.targets].to_vec())
        .unwrap_or_else(|error| panic!("{name}: {error}"));
    model.set_metadata("note", name);
    let case = Case { stream, naming: naming.into(), rows: 0, repeated: None };
    Take { path: name.into(), options: listed, case, model }
}

fn bare_bytes<M: Model + 'static>(model: &Regression) -> Vec<u8> {
    model.solver::<M>().unwrap().to_bytes()
}

fn observe<M: Model>(bytes: &[u8], take: &Take, record: &mut Value) {
    let (case, load) = (&take.case, || M::from_bytes(bytes).unwrap());
    let outcome = |model: &M| {
        let is_batch_fit = model.method().name() == "full"
            && model.columns() <= 128
            && take.options["alpha"] != "auto"
            && !(take.path.contains("start") && take.options["alpha"].is_string());
        json!({ "rows": model.rows(), "loss": case.loss(model), "is_batch_fit": is_batch_fit })
    };
    record["readings"] = case.readings(&load());
    let mut later = load();
    case.go_on(&mut later);
    record["later"] = outcome(&later);
    let mut merged = load();
    let can_merge = take.options["stop_trace"].is_null() && case.merge(&mut merged).is_ok();
    record["merged"] = if can_merge { outcome(&merged) } else { Value::Null };
    println!(
        "{:44} {:7} B  {:.4} {} {}",
        take.path,
        bytes.len(),
        case.loss(&load()),
        record["later"],
        record["merged"]
    );
}

impl Take {
    fn blind(mut self, rows: usize) -> Self {
        self.case.learn(&mut self.model, self.case.rows..self.case.rows + rows);
        self.case.rows += rows;
        self
    }

    /// Learns rows one by one, with their predictions.
    fn watched(mut self, rows: usize) -> Self {
        let Self { case, model, .. } = &mut self;
        for row in case.rows..case.rows + rows {
            model.widen(&case.naming, case.stream.width(row));
            let mut out = vec![0.0; case.stream.targets];
            let columns = model.columns();
            case.stream
                .lend(row..row + 1, columns, |b| model.learn_into(b, Some(&mut out)))
                .unwrap();
        }
        case.rows += rows;
        self
    }

    fn with(mut self, change: impl FnOnce(&mut Regression, &Case)) -> Self {
        change(&mut self.model, &self.case);
        self
    }

    fn started(self) -> Self {
        self.with(|model, case| {
            model.widen(&case.naming, case.stream.width(0));
            let count = model.columns() * model.targets();
            model
                .start_from(&(0..count).map(|j| 0.5 - (j % 4) as f64 / 4.0).collect::<Vec<_>>())
                .unwrap();
        })
    }

    fn widened(self) -> Self {
        self.with(|model, case| model.widen(&case.naming, case.stream.columns))
    }

    fn merged(mut self, rows: usize) -> Self {
        let mut other = self.model.clone();
        other.reset();
        self.case.learn(&mut other, self.case.rows..self.case.rows + rows);
        self.model.merge(&other).unwrap();
        self.case.rows += rows;
        self
    }

    /// Goes on to row `rows` of pass `pass`, counted from 1.
    fn in_pass(mut self, pass: usize, rows: usize) -> Self {
        for next in 2..=pass {
            assert!(self.model.end_pass().unwrap());
            self.case.learn(&mut self.model, 0..if next == pass { rows } else { self.case.rows });
        }
        self.case.repeated = Some(rows);
        self
    }

    /// `marks` must be in the model's debug text, or with a leading `!` must not.
    fn save(self, marks: &[&str]) {
        let text = format!("{:?}", self.model);
        for mark in marks {
            let holds = mark.strip_prefix('!').map_or(text.contains(mark), |m| !text.contains(m));
            if !holds {
                println!("MISSED {}: {mark}", self.path);
            }
        }
        self.write("Regression", &self.model.to_bytes());
    }

    fn save_bare(self, name: &str) {
        self.write(name, &with_type!(name, bare_bytes(&self.model)));
    }

    fn write(&self, name: &str, bytes: &[u8]) {
        let Case { stream: s, naming, rows, repeated } = &self.case;
        let mut record = json!({
            "type": name, "options": self.options, "naming": naming, "rows": rows, "repeated": repeated,
            "stream": {
                "columns": s.columns, "targets": s.targets, "entries": s.entries, "weighted": s.weighted,
                "collinear": s.collinear, "early_rows": s.early_rows, "early_columns": s.early_columns,
                "growth": s.growth,
            },
        });
        with_type!(name, observe(bytes, self, &mut record));
        let path = super::folder().join(&self.path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(format!("{}.ksgd", path.display()), bytes).unwrap();
        fs::write(format!("{}.json", path.display()), format!("{record}\n")).unwrap();
    }
}

const GRAM: &str = "gram: Some";
const SUMS: &str = "sums: Some";
const QUEUE: &str = "queue: Queue { offsets: [0, ";
const TRACKER: &str = "tracker: Some";
const PREFIX: &str = "prefix: Some";
const NO_SOLVER: &str = "solver: OnceLock(<uninit>)";

#[test]
#[ignore = "it writes into the source tree"]
fn exact() {
    let full =
        |name: &str, options, stream| take(&format!("full/{name}"), options, stream, "names");
    for (columns, targets) in [(1, 1), (5, 1), (6, 1), (5, 3), (7, 1), (8, 3), (25, 1), (49, 3)] {
        full(&format!("gram-{columns}x{targets}"), "", dense(columns, targets))
            .blind(790)
            .save(&[GRAM]);
    }
    let basis = [GRAM, "weak: [(2, true), (4, false)]"];
    full("gram-basis", "", collinear(dense(9, 1))).blind(1100).save(&basis);
    full("gram-basis-weights", "", weighted(collinear(dense(17, 3)))).blind(1024).save(&basis);
    full("gram-basis-ridge", "alpha=2", collinear(dense(9, 3))).blind(800).save(&basis);
    full("gram-basis-forgetting", "half_life=900", weighted(collinear(dense(9, 3))))
        .blind(1100)
        .save(&basis);
    full("gram-no-intercept", "fit_intercept=false", weighted(dense(6, 3)))
        .blind(800)
        .save(&[GRAM]);
    full("gram-empty", "", dense(6, 1)).blind(260).save(&[GRAM]);
    full("gram-auto-alpha", "alpha=auto", dense(9, 3)).blind(800).save(&[GRAM]);
    full("gram-zero-columns", "", narrow_until(900, 4, dense(7, 1)))
        .widened()
        .blind(800)
        .save(&[GRAM]);
    full("one-row", "", dense(3, 1)).blind(1).save(&[]);
    full("waiting-few", "", dense(6, 3)).blind(20).save(&["gram: None"]);
    full("waiting-many", "", weighted(collinear(dense(9, 1)))).blind(200).save(&["gram: None"]);
    full("fewer-rows-than-columns", "", dense(12, 1)).watched(7).save(&[]);
    full("rows", "", weighted(dense(6, 3))).watched(75).save(&[]);
    full("rows-collinear", "", collinear(dense(9, 1))).watched(75).save(&[]);
    full("rows-then-waiting", "", dense(6, 1)).watched(40).blind(21).save(&[]);
    full("tracker-ridge", "alpha=3", weighted(dense(6, 3))).watched(75).save(&[TRACKER]);
    full("tracker-waiting", "alpha=3", dense(6, 1)).watched(75).blind(40).save(&[TRACKER]);
    full("tracker-auto-alpha", "alpha=auto", dense(6, 3)).watched(75).save(&[]);
    full("tracker-forgetting", "alpha=3 forgetting=0.99", dense(6, 1)).watched(75).save(&[]);
    full("identity-prior", "prior=identity gamma=0.5 fit_intercept=false", dense(6, 1))
        .watched(75)
        .save(&[TRACKER]);
    full("forgetting-rows", "forgetting=0.98", weighted(dense(6, 3))).watched(130).save(&[]);
    full("forgetting-short-blocks", "forgetting=0.9", dense(4, 1)).blind(300).save(&["gram: None"]);
    full("forgetting-no-blocks", "forgetting=0.5 alpha=0.25", dense(2, 1)).blind(30).save(&[]);
    full("sparse-47", "", sparse(47, 1)).blind(530).save(&["sums: None"]);
    full("sparse-queue", "", weighted(sparse(48, 3))).blind(200).save(&[QUEUE, "sums: None"]);
    full("sparse-sums", "", sparse(48, 1)).blind(1100).save(&[QUEUE, SUMS]);
    full("sparse-sums-weights", "", weighted(sparse(64, 3))).blind(1100).save(&[QUEUE, SUMS]);
    full("sparse-sums-ridge", "alpha=1 fit_intercept=false", sparse(48, 1))
        .blind(1024)
        .save(&[SUMS]);
    full("sparse-sums-grown", "", narrow_until(800, 48, sparse(56, 1)))
        .blind(1100)
        .save(&[QUEUE, SUMS]);
    full("sparse-sums-and-waiting", "", sparse(48, 1))
        .blind(800)
        .with(|model, case| {
            for row in 800..820 {
                let mut x = vec![0.0; 48];
                case.stream.features(row).into_iter().for_each(|(j, value)| x[j] += value);
                let y = [case.stream.target(row, 0)];
                model
                    .learn_batch(ksgd::Batch::new(ksgd::Rows::dense(&x, 48).unwrap(), &y))
                    .unwrap();
            }
        })
        .counted(20)
        .blind(10)
        .save(&[QUEUE, SUMS]);
    full("window-filling", "window=100", dense(6, 1)).watched(40).save(&["window: Some"]);
    full("window-wear", "window=60", weighted(dense(6, 3))).watched(150).save(&["!removals: 0"]);
    full("window-behind", "window=200", dense(9, 1)).watched(30).blind(500).save(&["window: Some"]);
    full("window-ridge", "window=60 alpha=2", collinear(dense(9, 1)))
        .watched(150)
        .blind(5)
        .save(&[]);
    full("window-sparse", "window=150", sparse(10, 1)).blind(200).save(&[]);
    full("window-grown", "window=80", narrow_until(100, 4, dense(6, 1))).watched(130).save(&[]);
    full("stop-not-met", "stop_trace=0.001", dense(4, 1))
        .blind(80)
        .save(&["reached: false", "!fresh: 0.0"]);
    full("stop-met", "stop_trace=0.003", dense(4, 3)).blind(300).save(&["reached: true"]);
    full("stop-ridge", "stop_trace=0.04 alpha=1", dense(4, 1)).blind(80).save(&["reached: false"]);
    full("start-fresh", "", dense(6, 3)).started().save(&["learned_width: None", "start: [0.5"]);
    full("start-few-rows", "", dense(6, 1)).started().watched(3).save(&[]);
    full("start-ridge", "alpha=5", dense(6, 3)).started().watched(30).blind(600).save(&[GRAM]);
    full("columns-added", "", narrow_until(600, 4, dense(7, 3)))
        .blind(600)
        .widened()
        .save(&["learned_width: Some(4)"]);
    full("merged", "", weighted(narrow_until(300, 4, dense(7, 3))))
        .blind(300)
        .merged(600)
        .save(&[]);
    full("merged-ridge-forgetting", "alpha=1 half_life=300", dense(6, 1))
        .watched(100)
        .merged(100)
        .save(&[]);
    full("threads", "threads=2 seed=5", dense(6, 1)).blind(520).save(&[]);
    full("running-error", "", dense(6, 3))
        .with(|model, _| model.track_error(true))
        .blind(1500)
        .save(&["is_on: true"]);
    take("full/positions", "", dense(6, 3), "positions").blind(530).save(&["Positions(6)"]);
    take("full/ids", "", sparse(20, 1), "ids").blind(300).save(&["Ids("]);
    let bare = |name: &str, options, stream| {
        take(&format!("full/bare-{name}"), options, stream, "positions")
    };
    bare("gram", "", weighted(collinear(dense(9, 3)))).blind(800).save_bare("FullKsgd");
    bare("ridge", "alpha=2 forgetting=0.99", dense(6, 1)).watched(90).save_bare("FullKsgd");
    bare("window", "window=60", dense(6, 1)).watched(90).save_bare("FullKsgd");
    bare("sparse-sums", "", sparse(48, 1)).blind(800).save_bare("FullKsgd");

    let growing = |columns, targets, growth| Stream { growth, ..sparse(columns, targets) };
    take("auto/fresh", "", dense(3, 1), "positions").save(&["learned_width: None"]);
    take("auto/fresh-names", "half_life=200", dense(4, 3), "names")
        .widened()
        .save(&["learned_width: None"]);
    take("auto/dense", "passes=3", dense(6, 3), "names").blind(600).save(&[GRAM]);
    take("auto/prefix", "", weighted(growing(30, 3, 1)), "ids")
        .blind(60)
        .save(&[PREFIX, NO_SOLVER]);
    take("auto/prefix-solver", "", growing(30, 1, 1), "names")
        .watched(60)
        .save(&[PREFIX, "FullKsgd"]);
    take("auto/prefix-start", "", growing(30, 1, 1), "names")
        .started()
        .blind(20)
        .save(&[PREFIX, "start: [0.5"]);
    take("auto/prefix-columns-added", "", growing(30, 1, 1), "ids")
        .blind(20)
        .widened()
        .save(&[PREFIX, NO_SOLVER]);
    take("auto/prefix-stand-in", "", growing(560, 1, 14), "ids")
        .watched(42)
        .save(&[PREFIX, "SparseReducedKsgd"]);
    take("auto/prefix-ended", "", growing(30, 1, 1), "ids").blind(200).save(&["prefix: None"]);
    take("auto/wide-from-prefix", "", growing(4100, 1, 100), "ids")
        .blind(500)
        .save(&["SparseReducedKsgd"]);
    take("auto/wide-sparse-late", "", narrow_until(300, 20, sparse(4100, 1)), "positions")
        .blind(340)
        .save(&["SparseReducedKsgd"]);
    take("auto/wide-dense-late", "", narrow_until(300, 6, dense(4097, 1)), "positions")
        .blind(302)
        .save(&["SketchedKsgd"]);
}

impl Take {
    fn counted(mut self, rows: usize) -> Self {
        self.case.rows += rows;
        self
    }
}

#[test]
#[ignore = "it writes into the source tree"]
fn approximate() {
    let kinds = [
        ("reduced/dense", "ReducedKsgd", dense as fn(usize, usize) -> Stream),
        ("reduced/sparse", "SparseReducedKsgd", sparse),
        ("sketch/dense", "SketchedKsgd", dense),
    ];
    for (base, name, stream) in kinds {
        let (is_sketch, is_sparse) = (name == "SketchedKsgd", name == "SparseReducedKsgd");
        let one = |case: &str, options: &str, stream| {
            let memory = if is_sketch && !options.contains("memory") { "memory=4" } else { "" };
            let naming = if is_sparse { "ids" } else { "names" };
            take(&format!("{base}-{case}"), &format!("{memory} {options}"), stream, naming)
        };
        take(base, "", stream(20, 1), "positions").blind(333).save(&[name]);
        one("fresh", "", stream(9, 1)).widened().save(&[]);
        one("one-row", "", stream(9, 1)).watched(1).save(&[name]);
        one("few-rows", "memory=5", stream(9, 3)).watched(4).save(&[name]);
        one("targets-weights", "", weighted(stream(33, 3))).watched(333).save(&[name]);
        for memory in [0, 2, 5, 6, 12] {
            one(&format!("memory-{memory}"), &format!("memory={memory}"), stream(17, 1))
                .blind(301)
                .save(&[name]);
        }
        one("memory-targets", "memory=3", weighted(stream(17, 3))).blind(301).save(&[name]);
        one("forgetting", "half_life=150 memory=3", weighted(stream(17, 3)))
            .blind(333)
            .save(&[name]);
        one("identity", "prior=identity gamma=2 memory=3", stream(17, 1)).blind(333).save(&[name]);
        one("identity-forgetting", "prior=identity forgetting=0.995", stream(17, 3))
            .blind(333)
            .save(&[name]);
        one("no-intercept", "fit_intercept=false", stream(17, 1)).blind(333).save(&[name]);
        one("paper", "fit_intercept=false prior=identity memory=2", stream(17, 1))
            .blind(333)
            .save(&[name]);
        one("second-pass", "passes=3", stream(17, 1)).blind(300).in_pass(2, 111).save(&["pass: 1"]);
        one("start", "memory=2", stream(17, 3)).started().blind(45).save(&[name]);
        one("grown", "memory=2", narrow_until(200, 9, stream(17, 1))).blind(270).save(&[name]);
        one("columns-added", "", narrow_until(200, 9, stream(17, 3)))
            .blind(200)
            .widened()
            .save(&["learned_width: Some(9)"]);
        one("merged", "memory=3", stream(17, 3)).blind(200).merged(170).save(&[name]);
        take(&format!("{base}-bare"), "memory=3", stream(17, 3), "positions")
            .blind(301)
            .save_bare(name);
        if is_sparse {
            one("wide", "", sparse(700, 1)).blind(2000).save(&["Common {"]);
        } else {
            one("collinear", "", collinear(dense(9, 1))).blind(333).save(&[name]);
            one("f32", "precision=f32", dense(33, 1)).blind(333).save(&["F32("]);
            one("f32-forgetting", "precision=f32 memory=3 half_life=150", weighted(dense(17, 3)))
                .blind(333)
                .save(&["F32("]);
        }
        if !is_sketch {
            one("eta", "eta=0.5 gamma=3", stream(9, 1)).blind(333).save(&[name]);
        }
    }
    take("sketch/pass-begun", "memory=4 passes=2", dense(17, 1), "names")
        .blind(300)
        .in_pass(2, 0)
        .save(&["pass: 1"]);
    take("sketch/two-panels", "memory=2", dense(530, 1), "positions").blind(101).save(&[]);
    take("sketch/sparse-rows", "memory=4", sparse(30, 1), "ids").blind(333).save(&[]);
    let two_loop =
        take("reduced/dense-bare-two-loop", "memory=3", dense(17, 1), "positions").blind(301);
    let options = ReducedOptions { kernel: ReducedKernel::TwoLoop, ..ReducedOptions::paper(3) };
    let mut model = ReducedKsgd::new(17, options).unwrap();
    two_loop.case.learn(&mut model, 0..301);
    two_loop.write("ReducedKsgd", &model.to_bytes());
}

#[test]
#[ignore = "it writes into the source tree"]
fn baselines() {
    let methods = [
        ("sgd", "Sgd", "precision=f32"),
        ("adagrad", "AdaGrad", "precision=f32"),
        ("ada-full", "AdaFull", "eta=0.5"),
        ("ada-lr", "AdaLr", "memory=3 seed=7 correction=0"),
        ("radagrad", "RadaGrad", "memory=3 seed=7 correction=0.01"),
        ("rada-vr", "RadaVr", "memory=3 seed=7"),
        ("sqn", "Sqn", "memory=3 batch_size=7 precision=f32"),
        ("olbfgs", "Olbfgs", "memory=3 batch_size=7 precision=f32"),
    ];
    for (method, name, own) in methods {
        let one = |case: &str, options, stream, naming| {
            take(&format!("{method}/{case}"), options, stream, naming)
        };
        one("dense", "", weighted(dense(9, 1)), "names").watched(333).save(&[name]);
        one("sparse", "", weighted(sparse(12, 1)), "ids").blind(333).save(&[name]);
        one("options", own, dense(17, 1), "positions").blind(601).save(&[name]);
        one("plain", "rescale=false fit_intercept=false eta=0.02", dense(5, 1), "names")
            .blind(333)
            .save(&[name]);
        one("start", "", dense(5, 1), "names").started().blind(3).save(&[name]);
        one("second-pass", "passes=4", dense(5, 1), "names")
            .blind(200)
            .in_pass(2, 77)
            .save(&["pass: 1"]);
        one("bare", "", dense(5, 1), "positions").blind(333).save_bare(name);
        if method == "rada-vr" {
            one("third-pass", "passes=6", dense(5, 1), "names")
                .blind(200)
                .in_pass(3, 77)
                .save(&["pass: 2"]);
            continue;
        }
        let averaged = "average_after=100 decay=0.5 decay_delay=200";
        one("averaged", averaged, dense(5, 1), "names").blind(333).save(&[name]);
        if matches!(method, "sgd" | "adagrad") {
            one("sparse-averaged", averaged, sparse(12, 1), "ids").blind(333).save(&["Sparse"]);
            one("sparse-grown", "", narrow_until(200, 6, sparse(12, 1)), "ids")
                .blind(333)
                .save(&["Sparse"]);
            one("grown", "", narrow_until(200, 6, dense(12, 1)), "names").blind(333).save(&[name]);
            one("sparse-bare", "", sparse(12, 1), "positions")
                .blind(333)
                .save_bare(&format!("Sparse{name}"));
        }
    }
}
