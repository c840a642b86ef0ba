//! Saved runs, and telling a regression from noise.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::measure::Measurement;

/// A smaller slowdown than this is within the noise of a shared machine.
const TOLERANCE: f64 = 1.2;
const SECOND_OPINIONS: usize = 3;

fn path(name: &str) -> PathBuf {
    crate::shell::root().join("target/bench").join(format!("{name}.json"))
}

pub fn save(name: &str, results: &[Measurement]) -> Result<()> {
    let path = path(name);
    std::fs::create_dir_all(path.parent().context("a run needs a name")?)?;
    Ok(std::fs::write(path, serde_json::to_string_pretty(results)?)?)
}

pub fn load(name: &str) -> Result<Vec<Measurement>> {
    let text = std::fs::read_to_string(path(name))
        .with_context(|| format!("no run is saved as {name:?}"))?;
    Ok(serde_json::from_str(&text)?)
}

/// Fails if a case has slowed down, and still has each time that it is measured again.
pub fn check(
    earlier: &[Measurement],
    results: &[Measurement],
    mut measure_again: impl FnMut(usize) -> Measurement,
) -> Result<()> {
    let (mut compared, mut slower) = (0, Vec::new());
    for (index, now) in results.iter().enumerate() {
        let Some(before) = earlier.iter().find(|before| before.case == now.case) else { continue };
        compared += 1;
        if is_slower(before, now)
            && (0..SECOND_OPINIONS).all(|_| is_slower(before, &measure_again(index)))
        {
            slower.push(format!(
                "{}: {:.1} ns per row, was {:.1}",
                now.case, now.ns_per_row, before.ns_per_row
            ));
        }
    }
    ensure!(compared > 0, "the saved run has none of these cases");
    ensure!(slower.is_empty(), "slower than the saved run:\n{}", slower.join("\n"));
    eprintln!("none of {compared} cases is slower than in the saved run");
    Ok(())
}

/// A busy machine slows the rivals too, and rarely slows every round; a regression does neither.
fn is_slower(before: &Measurement, now: &Measurement) -> bool {
    let mut ratios = before.ratios.iter().zip(&now.ratios);
    let lost_ground = now.gb_per_s.is_none()
        || now.ratios.is_empty()
        || ratios.any(|(before, now)| before.ratio > TOLERANCE * now.ratio);
    lost_ground && now.fastest_ns_per_row > TOLERANCE * before.fastest_ns_per_row
}

#[cfg(test)]
mod tests {
    use super::super::measure::Ratio;
    use super::*;

    fn timed(ours: f64, rival: f64) -> Measurement {
        let ratio = Ratio {
            against: "rival".into(),
            ratio: rival / ours,
            target_number: None,
            at_least: None,
        };
        Measurement {
            case: "case".into(),
            ns_per_row: ours,
            fastest_ns_per_row: ours,
            gb_per_s: Some(1.0),
            ratios: vec![ratio],
        }
    }

    #[test]
    fn only_a_lasting_slowdown_of_our_side_is_a_regression() {
        let before = [timed(100.0, 500.0)];
        assert!(check(&before, &[timed(140.0, 500.0)], |_| timed(140.0, 500.0)).is_err());
        assert!(check(&before, &[timed(140.0, 700.0)], |_| timed(140.0, 700.0)).is_ok());
        assert!(check(&before, &[timed(140.0, 500.0)], |_| timed(101.0, 500.0)).is_ok());
    }
}
