//! Writes figures, and fills the marked parts of the page.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use ksgd_chart::{Axis, Chart, Series};

const PAGE: &str = "experiments.md";

/// What the page's text says of a claim. A run that finds otherwise fails.
#[derive(Clone, Copy, PartialEq)]
pub enum Expect {
    Holds,
    Fails,
    /// It rests on timings, or on a margin that differs between the quick and the full size.
    Either,
}

pub struct Report {
    folder: PathBuf,
    page: String,
    claims: Vec<Vec<String>>,
    surprises: Vec<String>,
}

impl Report {
    /// Starts from the page in `docs`, and writes to `folder`.
    pub fn new(docs: &Path, folder: PathBuf) -> Result<Self> {
        fs::create_dir_all(folder.join("figures"))?;
        let page = fs::read_to_string(docs.join(PAGE)).context(PAGE)?;
        Ok(Self { folder, page, claims: Vec::new(), surprises: Vec::new() })
    }

    pub fn figure(
        &self,
        name: &str,
        title: &str,
        [x, y]: [Axis; 2],
        series: Vec<Series>,
    ) -> Result<()> {
        let svg = Chart { title: title.into(), x, y, series }.to_svg()?;
        Ok(fs::write(self.folder.join(format!("figures/{name}.svg")), svg)?)
    }

    pub fn table(&mut self, name: &str, header: &[&str], rows: &[Vec<String>]) -> Result<()> {
        let mut text = format!("| {} |\n|{}\n", header.join(" | "), "---|".repeat(header.len()));
        text.extend(rows.iter().map(|row| format!("| {} |\n", row.join(" | "))));
        self.fill(name, &text)
    }

    /// Replaces what stands between `<!-- name -->` and `<!-- end -->`.
    pub fn fill(&mut self, name: &str, text: &str) -> Result<()> {
        println!("{text}");
        let marker = format!("<!-- {name} -->\n");
        let missing = || format!("{PAGE} has no part marked {name}");
        let start = self.page.find(&marker).with_context(missing)? + marker.len();
        let length = self.page[start..].find("<!-- end -->").with_context(missing)?;
        self.page.replace_range(start..start + length, &format!("\n{text}\n"));
        Ok(())
    }

    pub fn claim(&mut self, claim: &str, expect: Expect, held: bool, evidence: String) {
        let verdict = if held { "held" } else { "**did not hold**" };
        if expect == if held { Expect::Fails } else { Expect::Holds } {
            self.surprises.push(format!("{claim}: {verdict} ({evidence})"));
        }
        self.claims.push(vec![claim.into(), verdict.into(), evidence]);
    }

    /// Tabulates the claims made since the last call.
    pub fn write_claims(&mut self, experiment: &str) -> Result<()> {
        let claims = std::mem::take(&mut self.claims);
        if claims.is_empty() {
            return Ok(());
        }
        self.table(&format!("{experiment}-claims"), &["claim", "verdict", "evidence"], &claims)
    }

    /// Writes the page, and returns the claims that came out against it.
    pub fn finish(self) -> Result<Vec<String>> {
        fs::write(self.folder.join(PAGE), self.page)?;
        println!("wrote {} and its figures", self.folder.join(PAGE).display());
        Ok(self.surprises)
    }
}
