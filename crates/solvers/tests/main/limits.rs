//! Refusals that only plain rows can meet.

use ksgd::{Batch, Error, Options, Regression, Rows, Solver};

fn refusal(name: &str, text: &str, codes: &[u32]) -> Error {
    let mut options = Options::default();
    options.set(name, text).unwrap();
    let batch = Batch::new(Rows::dense(&[1.0, 2.0, 4.0], 1).unwrap(), &[3.0, 5.0, 8.0]);
    let mut model = Regression::new(options).unwrap();
    let error = model.fit(batch.in_groups(codes)).unwrap_err();
    assert!(name == "cluster" || model.rows() == 0, "{error}");
    error
}

#[test]
fn too_many_groups_or_clusters_are_refused_before_their_memory_is_taken() {
    for name in ["group", "cluster"] {
        let error = refusal(name, "shop", &[0, 1, u32::MAX - 2]);
        assert!(matches!(error, Error::TooLarge(_)), "{name}: {error}");
    }
}

#[test]
fn an_option_that_needs_a_table_refuses_plain_rows() {
    for (name, text) in [("formula", "y ~ log(x)"), ("absorb", "firm")] {
        let error = refusal(name, text, &[]);
        assert!(matches!(error, Error::InvalidOption { name: at, .. } if at == name), "{error}");
    }
}
