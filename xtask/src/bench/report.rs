//! The table that `bench` prints.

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
