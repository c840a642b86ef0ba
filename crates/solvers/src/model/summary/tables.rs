//! A summary's table as CSV, Markdown and LaTeX.

use std::borrow::Cow;
use std::fmt;

use super::{Summary, TargetSummary};
use crate::{Statistics, Status, Term};

/// A table as it is shown, with the header as its first row.
struct Shown {
    title: String,
    rows: Vec<Vec<String>>,
    remarks: Vec<String>,
}

impl Summary {
    /// One line for each target and term, with every digit. A figure that is not valid is empty.
    pub fn to_csv(&self) -> String {
        let mut csv =
            String::from("target,term,estimate,std_error,statistic,p_value,lower,upper\n");
        for target in &self.targets {
            let statistics = self.statistics_of(target);
            for term in statistics.intercept.iter().chain(&statistics.terms) {
                let name = term.column.map_or("(intercept)", |column| &self.columns[column]);
                csv += &format!("{},{}", csv_field(&target.name), csv_field(name));
                let [low, high] = [0, 1].map(|end| term.interval.map(|ends| ends[end]));
                for figure in [Some(term.estimate), term.std_error, term.t, term.p_value, low, high]
                {
                    csv += &figure.map_or(",".into(), |figure| format!(",{figure:?}"));
                }
                csv.push('\n');
            }
        }
        csv
    }

    /// Each target's table in GitHub's Markdown, with the fit's figures and the notes below it.
    pub fn to_markdown(&self) -> String {
        let table = |Shown { title, rows, remarks }| {
            let line = |row: &Vec<String>| {
                format!("| {} |\n", row.iter().map(|x| markdown(x)).collect::<Vec<_>>().join(" | "))
            };
            let rule = format!("|:--|{}\n", "--:|".repeat(rows[0].len() - 1));
            let body: String = rows[1..].iter().map(line).collect();
            let remarks: String = remarks.iter().map(|x| format!("- {}\n", markdown(x))).collect();
            format!("{}\n\n{}{rule}{body}\n{remarks}", markdown(&title), line(&rows[0]))
        };
        self.shown().map(table).collect::<Vec<_>>().join("\n")
    }

    /// Each target's table as a LaTeX `table`, which needs no package.
    pub fn to_latex(&self) -> String {
        let table = |Shown { title, rows, remarks }| {
            let header: Vec<_> = rows[0].iter().map(|cell| latex(cell)).collect();
            let line = |row: &Vec<String>| {
                let figures: String =
                    row[1..].iter().map(|x| format!(" & {}", latex_figure(x))).collect();
                // The braces keep a name's [ or * from being read as a part of the \\ before it.
                format!("{{{}}}{figures} \\\\\n", latex(&row[0]))
            };
            format!(
                "\\begin{{table}}\n\\centering\n\\caption{{{}}}\n\\begin{{tabular}}{{l{}}}\n\\hline\n\
                 {} \\\\\n\\hline\n{}\\hline\n\\end{{tabular}}\n\n\\smallskip\n\\footnotesize {}.\n\\end{{table}}\n",
                latex(&title),
                "r".repeat(header.len() - 1),
                header.join(" & "),
                rows[1..].iter().map(line).collect::<String>(),
                remarks
                    .iter()
                    .map(|x| latex(x.trim_end_matches('.')))
                    .collect::<Vec<_>>()
                    .join(".\n"),
            )
        };
        self.shown().map(table).collect::<Vec<_>>().join("\n")
    }

    /// The target's statistics, or its bare estimates in their place.
    fn statistics_of<'a>(&self, target: &'a TargetSummary) -> Cow<'a, Statistics> {
        let term = |column, estimate| Term::new(column, estimate, Status::Determined, None);
        let bare = || Statistics {
            intercept: self.fit_intercept.then(|| term(None, target.intercept)),
            terms: (0..)
                .zip(&target.slopes)
                .map(|(column, &slope)| term(Some(column), slope))
                .collect(),
            ..Statistics::default()
        };
        target.statistics.as_ref().map_or_else(|| Cow::Owned(bare()), Cow::Borrowed)
    }

    fn shown(&self) -> impl Iterator<Item = Shown> {
        self.targets.iter().map(|target| {
            let (lines, width) = self.statistics_of(target).lines(|column| &self.columns[column]);
            let row = |(mut cells, mark): ([String; 7], &str)| {
                cells[0] += mark.strip_prefix(' ').unwrap_or(mark);
                cells.into_iter().take(width).collect()
            };
            let remarks = fmt::from_fn(|out| {
                match &target.statistics {
                    Some(statistics) => {
                        statistics.write_remarks(out, |column| &self.columns[column])?
                    }
                    None => write!(out, "Rows {}", self.rows)?,
                }
                self.write_notes(out)
            });
            Shown {
                title: self.title_of(target),
                rows: lines.into_iter().map(row).collect(),
                remarks: remarks.to_string().lines().map(String::from).collect(),
            }
        })
    }
}

/// Text as a field of CSV that stays text: quoted if need be, with control characters escaped, and
/// with `'` before what a spreadsheet would take for a formula.
pub fn csv_field(text: &str) -> Cow<'_, str> {
    let is_formula =
        text.starts_with(['=', '+', '-', '@']) && text.len() > 1 && text.parse::<f64>().is_err();
    let needs_quotes = text.contains([',', '"']);
    if !(is_formula || needs_quotes || text.contains(char::is_control)) {
        return text.into();
    }
    let mut field = String::from(if is_formula { "'" } else { "" });
    for letter in text.chars() {
        match letter {
            '"' => field += "\"\"",
            _ if letter.is_control() => field.extend(letter.escape_default()),
            _ => field.push(letter),
        }
    }
    if needs_quotes { format!("\"{field}\"") } else { field }.into()
}

fn markdown(text: &str) -> String {
    let escaped = |x: char| "\\`*_[]<>|~&$".contains(x).then_some('\\').into_iter().chain([x]);
    text.chars().flat_map(escaped).collect()
}

fn latex(text: &str) -> String {
    let escaped = |letter: char| match letter {
        '#' | '$' | '%' | '&' | '_' | '{' | '}' => format!("\\{letter}"),
        '<' | '>' | '|' => format!("${letter}$"),
        '\\' => "\\textbackslash{}".into(),
        '^' => "\\textasciicircum{}".into(),
        '~' => "\\textasciitilde{}".into(),
        '²' => "$^2$".into(),
        _ => letter.into(),
    };
    text.chars().map(escaped).collect()
}

fn latex_figure(figure: &str) -> String {
    match figure.split_once('e') {
        _ if figure.is_empty() => String::new(),
        Some((digits, exponent)) => format!("${digits} \\times 10^{{{exponent}}}$"),
        None => format!("${}$", figure.replace("inf", "\\infty")),
    }
}
