mod m0 {
    use ksgd::{Options, Regression, Solver};

    pub fn main() -> ksgd::Result<()> {
        let mut model = Regression::new(Options::default())?;
        for x in [1.0, 2.0, 3.0] {
            model.learn(&[x], 1.0 + 2.0 * x)?;
        }
        assert!((model.predict(&[10.0])? - 21.0).abs() < 1e-9);
        Ok(())
    }
}
mod m1 {
    pub fn main() -> ksgd::Result<()> {
        use ksgd::{Batch, Options, Regression, Rows, Save, Solver};

        let mut model = Regression::with_targets(Options::default(), ["price"])?;
        model.add_columns(["rooms", "age"])?;

        let x = [2.0, 30.0, 3.0, 10.0, 4.0, 25.0, 5.0, 5.0, 3.0, 40.0];
        let y = [171.0, 289.0, 376.0, 494.0, 260.0];
        model.learn_batch(Batch::new(Rows::dense(&x, 2)?, &y))?;
        println!("{}", model.summary()?);

        let resumed = Regression::from_bytes(&model.to_bytes())?; // or `save` and `load`, with a path
        assert_eq!(resumed.predict(&[4.0, 20.0])?, model.predict(&[4.0, 20.0])?);
        Ok::<(), ksgd::Error>(())
    }
}
mod m2 {
    pub fn main() -> ksgd::Result<()> {
        use ksgd::{Options, Regression};

        let mut model = Regression::new(Options { half_life: Some(500.0), ..Options::default() })?;
        model.learn_keyed([("rooms", 2.0)], 200.0, 1.0)?; // the row, its target and its weight
        model.learn_keyed([("rooms", 3.0), ("garden", 1.0)], 350.0, 1.0)?;
        let price = model.predict_keyed([("rooms", 3.0)])?;
        assert!(price.is_finite());
        Ok::<(), ksgd::Error>(())
    }
}
mod m3 {
    pub fn main() -> ksgd::Result<()> {
        use ksgd::{Precision, ReducedKsgd, ReducedOptions, Solver};

        let options = ReducedOptions { precision: Precision::F32, ..ReducedOptions::default() };
        let mut model = ReducedKsgd::new(3, options)?;
        for i in 0..10_000 {
            let row = [(i % 7) as f32, (i % 5) as f32, (i % 3) as f32];
            let before = model.learn(&row, 1.0 + 2.0 * f64::from(row[0]))?; // predicts, then learns
            assert!(before.is_finite());
        }
        assert!((model.coefficients().slopes[0] - 2.0).abs() < 1e-3);
        Ok::<(), ksgd::Error>(())
    }
}
mod m4 {
    pub fn main() -> ksgd::Result<()> {
        use ksgd::{Batch, Error, FullKsgd, FullOptions, Rows, Solver};

        let mut model = FullKsgd::new(1, FullOptions::default())?;
        let rows = Rows::dense(&[1.0, 2.0, f64::NAN, 4.0], 1)?;
        let error = model.learn_batch(Batch::new(rows, &[3.0, 5.0, 7.0, 9.0])).unwrap_err();

        assert_eq!(error.to_string(), "row 3, column 1: the value is NaN");
        assert!(matches!(error, Error::Row { row: 2, .. })); // fields count from 0
        assert_eq!(model.rows(), 2);
        Ok::<(), ksgd::Error>(())
    }
}
fn main() {
    m0::main().unwrap();
    m1::main().unwrap();
    m2::main().unwrap();
    m3::main().unwrap();
    m4::main().unwrap();
    println!("ALL OK");
}
