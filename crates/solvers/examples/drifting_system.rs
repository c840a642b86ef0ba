//! Identifies a drifting second-order system with the fixed-size filter, as a controller would.
//!
//! The plant is `y[t] = a₁ y[t−1] + a₂ y[t−2] + b u[t−1] + noise`. Its gain `b` wears down, and for
//! a long stretch its input is held still, which winds up textbook recursive least squares.

use ksgd::{Filter, FilterError};

const POLES: [f32; 2] = [1.2, -0.5];
const NOISE_SD: f32 = 0.05;
const STEPS: u32 = 60_000;

fn main() -> Result<(), FilterError> {
    let mut seed = 1_u32;
    // Uniform, with variance 1.
    let mut random = move || {
        seed = seed.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        (seed as f32 / u32::MAX as f32 - 0.5) * 12_f32.sqrt()
    };
    let mut filter = Filter::<f32, 3>::without_intercept().with_forgetting(0.995)?;
    let mut past = [0.0; 3];
    println!("  step  input    true b  found b       a1      a2  forecast sd");
    for step in 1..=STEPS {
        let gain = 2.0 - step as f32 / STEPS as f32;
        let output = POLES[0] * past[0] + POLES[1] * past[1] + gain * past[2] + NOISE_SD * random();
        filter.learn(&past, output)?;

        let is_held = (20_000..40_000).contains(&step);
        past = [output, past[0], if is_held { 0.0 } else { random() }];
        if step % 5000 == 2500 {
            let ([a1, a2, b], next) = (filter.slopes(), filter.forecast(&past));
            let (input, sd) =
                (if is_held { "held" } else { "moving" }, (next.variance + next.noise).sqrt());
            println!("{step:>6}  {input:<6} {gain:>8.3} {b:>8.3} {a1:>8.3} {a2:>7.3} {sd:>12.3}");
        }
    }
    Ok(())
}
