//! The summary of the dense problems, and the targets.

use super::{Entrant, Order, Outcome};
use ksgd::Method;

/// A figure beside its target.
pub struct Verdict {
    what: String,
    found: f64,
    target: String,
    pub met: bool,
}

impl Verdict {
    pub fn at_least(what: String, found: f64, least: f64) -> Self {
        Self { what, found, target: format!("at least {least:.3}"), met: found >= least }
    }

    pub fn at_most(what: String, found: f64, most: f64) -> Self {
        Self { what, found, target: format!("at most {most:.3}"), met: found <= most }
    }

    pub fn print(&self) {
        let mark = if self.met { "met" } else { "MISSED" };
        println!("{:<72} {:>7}  {:<15} {mark}", self.what, figure(self.found), self.target);
    }
}

const HALVES: [(&str, bool); 2] = [("tuning half", true), ("other half", false)];

/// The excess losses of one entrant on some problems, in rising order.
pub struct Losses(Vec<f64>);

impl Losses {
    fn of(
        outcomes: &[Outcome],
        entrant: Entrant,
        wanted: impl Fn(&Outcome) -> bool,
    ) -> Option<Self> {
        let chosen =
            outcomes.iter().filter(|outcome| outcome.entrant == entrant && wanted(outcome));
        Self::new(chosen.map(|outcome| outcome.excess))
    }

    pub fn new(losses: impl Iterator<Item = f64>) -> Option<Self> {
        let mut losses: Vec<f64> = losses.collect();
        losses.sort_by(f64::total_cmp);
        (!losses.is_empty()).then_some(Self(losses))
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn median(&self) -> f64 {
        f64::midpoint(self.0[(self.0.len() - 1) / 2], self.0[self.0.len() / 2])
    }

    pub fn worst(&self) -> f64 {
        self.0[self.0.len() - 1]
    }

    /// How many ended worse than the mean.
    fn failures(&self) -> usize {
        self.0.iter().filter(|&&excess| excess > 1.0).count()
    }
}

pub fn figure(excess: f64) -> String {
    if excess.abs() < 1000.0 { format!("{excess:.3}") } else { format!("{excess:.0e}") }
}

pub fn print_summary(outcomes: &[Outcome], entrants: &[Entrant]) {
    println!("\n{:<40} {:>8} {:>8} {:>8}  worse than the mean", "", "median", "raw", "widened");
    for ((half, tuning), order) in
        HALVES.iter().flat_map(|half| Order::BOTH.map(|order| (half, order)))
    {
        for &entrant in entrants {
            let within = |outcome: &Outcome| (outcome.tuning, outcome.order) == (*tuning, order);
            let Some(all) = Losses::of(outcomes, entrant, within) else { continue };
            let [raw, widened] = [false, true].map(|widened| {
                Losses::of(outcomes, entrant, |outcome| {
                    within(outcome) && outcome.widened == widened
                })
                .map_or("-".into(), |losses| figure(losses.median()))
            });
            println!(
                "{:<40} {:>8} {raw:>8} {widened:>8}  {} of {}, worst {}",
                format!("{half}, {}, {}", order.name(), entrant.name()),
                figure(all.median()),
                all.failures(),
                all.0.len(),
                figure(all.worst())
            );
        }
    }
}

/// The targets that these outcomes bear on.
pub fn verdicts(outcomes: &[Outcome]) -> Vec<Verdict> {
    let mut verdicts = Vec::new();
    for (half, tuning) in HALVES {
        let shuffled =
            |outcome: &Outcome| (outcome.tuning, outcome.order) == (tuning, Order::Shuffled);
        let median =
            |entrant| Losses::of(outcomes, entrant, shuffled).map(|losses| losses.median());
        let Some(sketch) = median(Entrant::Default(Method::Sketch)) else { continue };
        let what = format!("sketch, {half}, shuffled: median");
        verdicts.push(Verdict::at_most(what.clone(), sketch, 0.03));
        if let Some(adagrad) = median(Entrant::TunedAdaGrad) {
            verdicts.push(Verdict::at_most(
                format!("{what}, against tuned AdaGrad"),
                sketch,
                adagrad / 2.0,
            ));
        }
    }
    for method in [Method::Auto, Method::Sketch, Method::Reduced] {
        for order in Order::BOTH {
            let losses =
                Losses::of(outcomes, Entrant::Default(method), |outcome| outcome.order == order);
            let (Some(losses), what) = (losses, format!("{method}, {}", order.name())) else {
                continue;
            };
            verdicts.push(if (method, order) == (Method::Reduced, Order::File) {
                let (failures, count) = (losses.failures() as f64, losses.0.len() as f64);
                // Fewer than 3 in 34.
                let most = (3.0 * count / 34.0).ceil() - 1.0;
                Verdict::at_most(
                    format!("{what}: problems of {count} worse than the mean"),
                    failures,
                    most,
                )
            } else {
                Verdict::at_most(format!("{what}: worst"), losses.worst(), 1.0)
            });
        }
    }
    verdicts
}
