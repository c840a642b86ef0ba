//! One pass of reduced k-SGD over BlogFeedback (Krisztian Buza, 2014) with Haar features: the
//! experiment of Wang and Patel. Give it the folder that holds `blogfeedback_train.csv.gz` and
//! `blogfeedback_test.csv.gz`.

use std::error::Error;
use std::path::PathBuf;
use std::time::Instant;

use ksgd::{Batch, Haar, ReducedKsgd, ReducedOptions, Rows, Solver};

fn main() -> Result<(), Box<dyn Error>> {
    let folder = PathBuf::from(std::env::args_os().nth(1).ok_or("usage: blog_feedback FOLDER")?);
    let in_file_order = ksgd_testdata::load(&folder, "blogfeedback_train")?;
    let test = ksgd_testdata::load(&folder, "blogfeedback_test")?;
    let haar = Haar::fit(Rows::dense(&in_file_order.x, test.columns)?, 2)?;
    let test_features = haar.expand(Rows::dense(&test.x, test.columns)?)?;
    let test_rows = Rows::dense(&test_features, haar.features())?;

    println!("{} rows, {} features", in_file_order.rows(), haar.features());
    println!("order     form     m  training MSE  test MSE  rows per second");
    for (order, train) in [("file", in_file_order.clone()), ("shuffled", in_file_order.shuffled(1))]
    {
        let features = haar.expand(Rows::dense(&train.x, train.columns)?)?;
        let rows = Rows::dense(&features, haar.features())?;
        for (form, options) in
            [("paper", ReducedOptions::paper(1)), ("default", ReducedOptions::default())]
        {
            for memory in [1, 5] {
                let mut model =
                    ReducedKsgd::new(haar.features(), ReducedOptions { memory, ..options })?;
                let start = Instant::now();
                model.learn_batch(Batch::new(rows, &train.y))?;
                let rate = train.rows() as f64 / start.elapsed().as_secs_f64();
                let training = train.mse(&model.predict_batch(rows)?);
                let testing = test.mse(&model.predict_batch(test_rows)?);
                println!(
                    "{order:<9} {form:<8} {memory}  {training:>12.2}  {testing:>8.2}  {rate:>15.0}"
                );
            }
        }
    }
    Ok(())
}
