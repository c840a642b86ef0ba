//! What a benchmark is made of.

/// Does one round of work, and returns how many rows that was. A round should take a few
/// milliseconds where it can: short rounds taken in turns share the machine's noise.
pub type Runner = Box<dyn FnMut() -> usize>;

/// Which run a case first appears in. Each includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Suite {
    /// `--quick`.
    Quick,
    /// The default.
    Standard,
    /// `--sweep`: shapes that nothing was tuned to. They have no targets.
    Sweep,
}

/// A named benchmark, set up only when it is run.
pub struct Case {
    /// For example `reduced/f64/p=1960/m=5`.
    pub name: String,
    /// Which run it first appears in.
    pub suite: Suite,
    /// Sets it up.
    pub build: Box<dyn Fn() -> Workload>,
}

impl Case {
    /// A case that is set up by `build`.
    pub fn new<W: Into<Workload>>(
        name: String,
        suite: Suite,
        build: impl Fn() -> W + 'static,
    ) -> Self {
        Self { name, suite, build: Box::new(move || build().into()) }
    }
}

/// What is measured.
pub enum Workload {
    /// The time per row, beside rivals.
    Throughput(Contest),
    /// The spread of the times of single calls, each of which learns one row.
    Latency(Box<dyn FnMut()>),
}

impl Workload {
    /// Whether it bears on a line of the table of targets, as every latency does.
    pub fn has_target(&self) -> bool {
        match self {
            Self::Throughput(contest) => contest.rivals.iter().any(|rival| rival.target.is_some()),
            Self::Latency(_) => true,
        }
    }
}

/// Our code and what it is compared with.
pub struct Contest {
    /// The bytes of input in one row.
    pub row_bytes: usize,
    /// Our side.
    pub ours: Runner,
    /// The rivals and floors.
    pub rivals: Vec<Rival>,
}

/// A rival, or a floor such as reading the rows.
pub struct Rival {
    /// One word.
    pub name: &'static str,
    /// Its side.
    pub run: Runner,
    /// What we aim for against it.
    pub target: Option<Target>,
}

/// A line of the table of targets in `docs/performance.md`.
#[derive(Clone, Copy, Debug)]
pub struct Target {
    /// The line's number.
    pub number: u32,
    /// The least ratio of the rival's time to ours that meets it.
    pub at_least: f64,
}

impl Contest {
    /// A contest with no rivals yet.
    pub fn new(row_bytes: usize, ours: impl FnMut() -> usize + 'static) -> Self {
        Self { row_bytes, ours: Box::new(ours), rivals: Vec::new() }
    }

    /// Adds a rival.
    pub fn against(
        mut self,
        name: &'static str,
        target: Option<Target>,
        run: impl FnMut() -> usize + 'static,
    ) -> Self {
        self.rivals.push(Rival { name, run: Box::new(run), target });
        self
    }
}

impl From<Contest> for Workload {
    fn from(contest: Contest) -> Self {
        Self::Throughput(contest)
    }
}
