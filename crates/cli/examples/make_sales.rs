//! Prints `examples/sales.csv`: made-up house sales whose true coefficients are known.
//!
//! `cargo run -p ksgd-cli --example make_sales > examples/sales.csv`

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

const DISTRICTS: [(&str, f64); 3] = [("centre", 0.0), ("harbour", 25.0), ("suburb", -40.0)];

fn main() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
    println!("date,district,area,age,garden,price");
    for row in 0..336 {
        let (district, premium) = DISTRICTS[rng.random_range(0..DISTRICTS.len())];
        let (area, age): (u32, u32) = (rng.random_range(35..180), rng.random_range(0..90));
        let garden = rng.random_bool(0.4);
        let noise: f64 = (0..4).map(|_| rng.random_range(-15.0..15.0)).sum();
        let price = 120.0 + premium + 2.5 * f64::from(area) - 0.8 * f64::from(age)
            + 15.0 * f64::from(garden)
            + noise;
        let age = if row % 100 == 17 { "NA".into() } else { age.to_string() };
        let (month, day) = (row / 28 + 1, row % 28 + 1);
        println!("2024-{month:02}-{day:02},{district},{area},{age},{garden},{price:.1}");
    }
}
