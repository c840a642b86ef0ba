//! The table that `bench` prints.

use std::collections::BTreeMap;

use super::measure::{Measurement, Ratio};

pub fn heading() -> String {
    format!(
        "{}\nA ratio is the rival's time over ours; [n: r] is target n, met at a ratio of r.\n\n\
         {:<44} {:>12} {:>6}  ratios",
        crate::shell::hardware(),
        "case",
        "ns/row",
        "GB/s"
    )
}

pub fn line(result: &Measurement) -> String {
    let rate = result.gb_per_s.map_or(String::new(), |rate| format!("{rate:.1}"));
    let ratios: Vec<String> = result.ratios.iter().map(ratio).collect();
    format!("{:<44} {:>12.1} {rate:>6}  {}", result.case, result.ns_per_row, ratios.join("  "))
}

fn ratio(ratio: &Ratio) -> String {
    let verdict =
        ratio.target_number.zip(ratio.at_least).map_or(String::new(), |(number, least)| {
            format!(
                " [{number}: {least:.2} {}]",
                if ratio.ratio >= least { "met" } else { "MISSED" }
            )
        });
    format!("{} {:.2}{verdict}", ratio.against, ratio.ratio)
}

/// A line for each target: how many of its cases meet it, and the one that does worst.
pub fn targets(results: &[Measurement]) -> String {
    let mut by_target: BTreeMap<u32, Vec<(f64, &str, &Ratio)>> = BTreeMap::new();
    for result in results {
        for found in &result.ratios {
            if let Some((number, least)) = found.target_number.zip(found.at_least) {
                by_target.entry(number).or_default().push((
                    found.ratio / least,
                    &result.case,
                    found,
                ));
            }
        }
    }
    let mut text = String::from("\n");
    for (number, mut cases) in by_target {
        cases.sort_by(|a, b| a.0.total_cmp(&b.0));
        let met = cases.iter().filter(|(margin, ..)| *margin >= 1.0).count();
        let (_, case, worst) = cases[0];
        text += &format!(
            "target {number:>2}: {met:>2} of {:>2} met; worst {case}: {}\n",
            cases.len(),
            ratio(worst)
        );
    }
    text
}
