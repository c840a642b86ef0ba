//! The commands and their options. The comments here are the program's help.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::{Args, Parser, ValueEnum};
use ksgd_data::{Decimal, Format};

use crate::model_options::ModelOptions;
use crate::values::{Period, alpha, decimal, delimiter, format, haar_range, period, probability};

/// Linear regression on files and pipes of any length: one pass, bounded memory, nothing to tune
#[derive(Parser)]
#[command(
    name = "ksgd",
    version,
    after_help = "Examples:
  ksgd fit sales.csv --target price -o sales.ksgd
  ksgd predict sales.ksgd new.csv --interval 0.95
  ksgd score sales.ksgd held-out.csv

Data may be CSV, TSV, svmlight, Parquet or .npy, with gzip or zstd, or a folder of such
files; - is standard input."
)]
pub enum Command {
    /// Fit a model, and print its table
    #[command(after_help = "Examples:
  ksgd fit sales.csv --target price --ignore customer -o sales.ksgd
  ksgd fit sales.csv --formula 'log(price) ~ area * town'
  ksgd fit logs/*.parquet --target latency --alpha auto --json
  ksgd fit june.csv --resume sales.ksgd -o sales.ksgd
  tail -f meter.csv | ksgd fit - --half-life 500 --predictions -")]
    Fit(Box<Fit>),
    /// Print one line of CSV for each row: its prediction
    #[command(after_help = "Examples:
  ksgd predict sales.ksgd new.csv > prices.csv
  ksgd predict sales.ksgd new.csv --interval 0.95")]
    Predict(Predict),
    /// Measure a model's error on rows whose targets are known
    #[command(after_help = "Example:\n  ksgd score sales.ksgd held-out.csv --json")]
    Score(Score),
    /// Print a saved model's table
    #[command(
        after_help = "Examples:\n  ksgd summary sales.ksgd\n  ksgd summary sales.ksgd --alpha 0"
    )]
    Summary(Summary),
    /// Print a saved model's cross-validated error at each penalty
    #[command(after_help = "Example:\n  ksgd path sales.ksgd --plot path.svg")]
    Path(Path),
    /// Join models that were fitted on separate rows
    #[command(after_help = "Example:\n  ksgd merge north.ksgd south.ksgd -o all.ksgd")]
    Merge(Merge),
    /// Print one line of CSV for each row: the fit of the latest rows of its group
    #[command(after_help = "Examples:
  ksgd rolling returns.csv --formula 'ret ~ market' --group ticker --window 60
  ksgd rolling meter.csv --target load --time date --half-life 6h --statistics")]
    Rolling(Box<Rolling>),
    /// Run several methods on the same rows, and compare their errors and times
    #[command(after_help = "Examples:
  ksgd compare sales.csv --methods full,reduced,sgd --plot methods.svg
  ksgd compare sales.csv --methods reduced:memory=1,reduced:memory=10")]
    Compare(Box<Compare>),
}

#[derive(Args)]
pub struct Fit {
    /// The files to learn from, in order; - is standard input
    #[arg(required = true)]
    pub data: Vec<PathBuf>,
    /// Save the model to this file, also on Ctrl-C
    #[arg(short, long, value_name = "MODEL")]
    pub output: Option<PathBuf>,
    /// Go on from this model, passing over the rows of files that it has learned
    #[arg(long, value_name = "MODEL")]
    pub resume: Option<PathBuf>,
    /// With --resume, take the rows for new ones even if an earlier fit has learned their file
    #[arg(long, requires = "resume")]
    pub again: bool,
    /// Also save after every N rows, or every 30s, 10m or 1h
    #[arg(long, value_name = "N", requires = "output", value_parser = period)]
    pub checkpoint_every: Option<Period>,
    /// Write each row's prediction from before it was learned; - is standard output
    #[arg(long, value_name = "FILE")]
    pub predictions: Option<PathBuf>,
    /// Draw the learning curve
    #[arg(long, value_name = "FILE.svg")]
    pub plot: Option<PathBuf>,
    #[command(flatten)]
    pub report: Report,
    #[command(flatten)]
    pub running: Running,
    #[command(flatten)]
    pub features: Features,
    #[command(flatten)]
    pub reading: Reading,
    #[command(flatten)]
    pub options: ModelOptions,
}

#[derive(Args)]
pub struct Predict {
    /// The saved model
    pub model: PathBuf,
    /// The rows to predict; - is standard input
    #[arg(required = true)]
    pub data: Vec<PathBuf>,
    /// Add the ends of the interval that holds a new target with this probability
    #[arg(long, value_name = "LEVEL", value_parser = probability)]
    pub interval: Option<f64>,
    /// Copy these columns, such as an id, to the start of each line
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub keep: Vec<String>,
    /// Add the target less the prediction
    #[arg(long)]
    pub residuals: bool,
    #[command(flatten)]
    pub running: Running,
    #[command(flatten)]
    pub roles: Roles,
    #[command(flatten)]
    pub reading: Reading,
}

#[derive(Args)]
pub struct Score {
    /// The saved model
    pub model: PathBuf,
    /// The rows to predict, with their targets; - is standard input
    #[arg(required = true)]
    pub data: Vec<PathBuf>,
    /// Draw the residuals against the fitted values
    #[arg(long, value_name = "FILE.svg")]
    pub plot: Option<PathBuf>,
    /// Print the result as JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub running: Running,
    #[command(flatten)]
    pub roles: Roles,
    #[command(flatten)]
    pub reading: Reading,
}

#[derive(Args)]
pub struct Path {
    /// The saved model
    pub model: PathBuf,
    /// Which of its targets [default: the first]
    #[arg(short, long, value_name = "NAME")]
    pub target: Option<String>,
    /// The penalties [default: those that --alpha auto chooses from]
    #[arg(long, value_name = "X,Y", value_delimiter = ',')]
    pub alphas: Vec<f64>,
    /// Draw the slopes and the error against the penalty
    #[arg(long, value_name = "FILE.svg")]
    pub plot: Option<PathBuf>,
    /// Print the result as JSON, with the coefficients that are not 0
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Summary {
    /// The saved model
    pub model: PathBuf,
    /// Show the fit of the same rows with this penalty; 0 is plain least squares
    #[arg(long, value_name = "X|auto", value_parser = alpha)]
    pub alpha: Option<ksgd::Alpha>,
    /// Whether that penalty acts on standardised columns
    #[arg(long, value_name = "true|false", requires = "alpha")]
    pub standardize: Option<bool>,
    #[command(flatten)]
    pub report: Report,
}

#[derive(Args)]
pub struct Report {
    /// Print the result as JSON
    #[arg(long)]
    pub json: bool,
    /// How to print the table
    #[arg(
        long,
        value_name = "FORM",
        default_value = "text",
        conflicts_with = "json",
        ignore_case = true
    )]
    pub table: Table,
    /// Draw the coefficients with their intervals
    #[arg(long, value_name = "FILE.svg")]
    pub plot_coefficients: Option<PathBuf>,
    /// Test whether these terms or whole text columns are all 0; may be repeated
    #[arg(long, value_name = "A,B", conflicts_with = "table")]
    pub test: Vec<String>,
    /// Print the covariance matrix of the coefficients
    #[arg(long, conflicts_with = "table")]
    pub covariance: bool,
    /// Print the effect of each absorbed level
    #[arg(long, conflicts_with = "table")]
    pub effects: bool,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Table {
    Text,
    Csv,
    Markdown,
    Latex,
}

#[derive(Args)]
pub struct Merge {
    /// The saved models
    #[arg(required = true)]
    pub models: Vec<PathBuf>,
    /// Save the joined model to this file
    #[arg(short, long, value_name = "MODEL")]
    pub output: PathBuf,
}

#[derive(Args)]
pub struct Rolling {
    /// The files to learn from, in order; - is standard input
    #[arg(required = true)]
    pub data: Vec<PathBuf>,
    /// Add R² and, unless weights decay, standard errors
    #[arg(long)]
    pub statistics: bool,
    #[command(flatten)]
    pub running: Running,
    #[command(flatten)]
    pub features: Features,
    #[command(flatten)]
    pub reading: Reading,
    #[command(flatten)]
    pub options: ModelOptions,
}

#[derive(Args)]
pub struct Compare {
    /// The files to learn from, in order; - is standard input
    #[arg(required = true)]
    pub data: Vec<PathBuf>,
    /// The methods, each with any options of its own, as in sgd:eta=0.1
    #[arg(long, value_name = "A,B", value_delimiter = ',', required = true)]
    #[arg(conflicts_with = "method")]
    pub methods: Vec<String>,
    /// Draw the errors against the rows and against the time
    #[arg(long, value_name = "FILE.svg")]
    pub plot: Option<PathBuf>,
    /// Print the result as JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub running: Running,
    #[command(flatten)]
    pub features: Features,
    #[command(flatten)]
    pub reading: Reading,
    #[command(flatten)]
    pub options: ModelOptions,
}

#[derive(Args)]
pub struct Running {
    /// Show no progress and no notes
    #[arg(short, long)]
    pub quiet: bool,
    /// Use at most this many threads to read and as many to fit [default: one for each core]
    #[arg(long, value_name = "N")]
    pub threads: Option<usize>,
}

#[derive(Args)]
#[command(next_help_heading = "Columns")]
pub struct Roles {
    /// The column to predict, or several [default: the model's, or else the last]
    #[arg(short, long, value_name = "NAME")]
    pub target: Vec<String>,
    /// The column that weighs the rows
    #[arg(long, value_name = "NAME")]
    pub weight: Option<String>,
    /// Leave these columns out
    #[arg(long, value_name = "A,B")]
    pub ignore: Vec<String>,
    /// What to do with a row that lacks a number [default: the model's, or else skip]
    #[arg(long, value_name = "WHAT", ignore_case = true)]
    pub missing: Option<Missing>,
}

#[derive(Args)]
#[command(next_help_heading = "Columns")]
pub struct Features {
    #[command(flatten)]
    pub roles: Roles,
    /// Use only these columns as features
    #[arg(long = "use", value_name = "A,B")]
    pub only: Vec<String>,
    /// Read these columns as text, with an indicator for each level
    #[arg(long, value_name = "A,B")]
    pub text: Vec<String>,
    /// Read these columns as numbers
    #[arg(long, value_name = "A,B")]
    pub numeric: Vec<String>,
    /// Replace each numeric column by its Haar wavelets of levels 0 to J
    #[arg(long, value_name = "J")]
    pub haar: Option<u32>,
    /// The wavelets' range, for one column or for all [default: found by reading the files twice]
    #[arg(long, value_name = "[NAME=]LOW:HIGH", requires = "haar", allow_hyphen_values = true)]
    #[arg(value_parser = haar_range)]
    pub haar_range: Vec<(Option<String>, [f64; 2])>,
}

#[derive(Args)]
#[command(next_help_heading = "Reading (worked out from the data unless given)")]
pub struct Reading {
    /// The kind of file
    #[arg(long, value_name = "csv|svmlight|parquet|npy", value_parser = format)]
    pub format: Option<Format>,
    /// What separates the fields: one character, tab or space
    #[arg(long, value_name = "CHAR", value_parser = delimiter)]
    pub delimiter: Option<u8>,
    /// The decimal mark, of all columns or of one
    #[arg(long, value_name = "[NAME=]point|comma", value_parser = decimal)]
    pub decimal: Vec<(Option<String>, Decimal)>,
    /// Further marks for a missing value, such as -9999,n.d. The model keeps them
    #[arg(long, value_name = "A,B", value_delimiter = ',', allow_hyphen_values = true)]
    pub na: Vec<String>,
    /// Quotes enclose fields, even those whose lines look like rows
    #[arg(long, conflicts_with = "no_quotes")]
    pub quotes: bool,
    /// Quotes are text like any other
    #[arg(long)]
    pub no_quotes: bool,
    /// The table has a header
    #[arg(long, conflicts_with = "no_header")]
    pub header: bool,
    /// The table has no header; its columns are named 1, 2, ...
    #[arg(long)]
    pub no_header: bool,
    /// The header has this many rows: the names, and then units or the like
    #[arg(long, value_name = "N", conflicts_with = "no_header")]
    pub header_rows: Option<NonZeroUsize>,
    /// Each row starts with a label that the header has no field for, as R writes it
    #[arg(long)]
    pub row_labels: bool,
    /// Pass over this many lines above the table
    #[arg(long, value_name = "N")]
    pub skip: Option<usize>,
    /// The text's encoding, such as windows-1252 [default: UTF-8, or as a byte-order mark says]
    #[arg(long, value_name = "NAME")]
    pub encoding: Option<String>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Missing {
    /// Skip the row, and count it
    Skip,
    /// Stop, and say where
    Error,
    /// Take the number for 0; a row without its target is still skipped
    Zero,
}

impl Roles {
    pub fn for_library(&self) -> ksgd::Roles {
        let missing = self.missing.map(|missing| match missing {
            Missing::Skip => ksgd::Missing::Skip,
            Missing::Error => ksgd::Missing::Error,
            Missing::Zero => ksgd::Missing::Zero,
        });
        let (target, weight, ignore) =
            (self.target.clone(), self.weight.clone(), self.ignore.clone());
        ksgd::Roles { target, weight, ignore, missing, ..ksgd::Roles::default() }
    }
}

impl Features {
    pub fn for_library(&self) -> ksgd::Roles {
        ksgd::Roles {
            only: self.only.clone(),
            text: self.text.clone(),
            numeric: self.numeric.clone(),
            haar: self.haar,
            haar_range: self.haar_range.clone(),
            ..self.roles.for_library()
        }
    }
}
