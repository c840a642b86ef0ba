use std::fs;

use ksgd::{Error, FullKsgd, Method, Options, Regression, Save, Sgd, Solver};
use ksgd_testdata::{line, noisy_plane};

use super::{assert_close, batch, check_each, default_modes, fit_of, modes};
use crate::saved::repair_checksum;

fn line_model() -> Regression {
    let mut model = Regression::new(Options::default()).unwrap();
    model.fit(batch(&line())).unwrap();
    model
}

fn reloaded<S: Save>(model: &S) -> S {
    S::from_bytes(&model.to_bytes()).unwrap()
}

fn loss(model: &Regression, table: &ksgd_testdata::Table) -> f64 {
    table.mse(&model.predict_batch(batch(table).rows).unwrap())
}

fn refusal(bytes: &[u8]) -> String {
    match Regression::from_bytes(bytes) {
        Err(Error::BadModel(message)) => message,
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_resumed_model_equals_an_unbroken_run() {
    let table = noisy_plane(700);
    check_each(modes(), |mode| {
        let (mut unbroken, mut resumed) = (mode.model(2), mode.model(2));
        for (index, rows) in
            [0..1, 1..2, 2..101, 101..200, 200..555, 555..700].into_iter().enumerate()
        {
            resumed = reloaded(&resumed);
            let [ours, theirs] = [&mut resumed, &mut unbroken].map(|model| match index % 2 {
                0 => mode.learn_blind(model, &table, rows.clone()).map(|()| Vec::new()),
                _ => mode.learn(model, &table, rows.clone()),
            });
            if resumed.method() == Method::Full {
                assert_close(&ours.unwrap(), &theirs.unwrap(), 1e-11);
            } else {
                let [ours, theirs] = [&resumed, &unbroken].map(|model| loss(model, &table));
                assert!(ours <= 1.1 * theirs, "a loss of {ours} against {theirs}");
            }
        }
        if resumed.method() == Method::Full {
            return assert_close(
                &resumed.coefficients().slopes,
                &unbroken.coefficients().slopes,
                1e-11,
            );
        }
        assert_eq!(resumed.rows(), unbroken.rows());
    });
}

#[test]
fn a_model_resumes_within_a_later_pass() {
    let table = noisy_plane(100);
    check_each(default_modes().filter(|mode| mode.options.method != Method::Full), |mode| {
        let fit = |reload: bool| {
            let mut model =
                Regression::new(Options { passes: Some(4), ..mode.options.clone() }).unwrap();
            model.grow(2).unwrap();
            loop {
                mode.learn_blind(&mut model, &table, 0..37).unwrap();
                model = if reload { reloaded(&model) } else { model };
                mode.learn_blind(&mut model, &table, 37..100).unwrap();
                if !model.end_pass().unwrap() {
                    return (loss(&model, &table), model.rows());
                }
            }
        };
        let (resumed, unbroken) = (fit(true), fit(false));
        assert!(resumed.0 <= 1.1 * unbroken.0, "a loss of {resumed:?} against {unbroken:?}");
        assert_eq!(resumed.1, unbroken.1);
    });
}

#[test]
fn names_options_and_metadata_are_saved() {
    let options = Options { half_life: Some(0.1 + 0.2), ..Options::of(Method::Reduced) };
    let mut model = Regression::with_targets(options.clone(), ["prix €"]).unwrap();
    model.add_column("a\nb").unwrap();
    model.set_metadata("note", "{}");
    let model = reloaded(&model);
    assert_eq!((model.options(), model.metadata("note")), (&options, Some("{}")));
    assert_eq!((&*model.target_names()[0], &*model.column_name(0)), ("prix €", "a\nb"));
}

#[test]
fn a_bare_solver_is_saved_and_loads_only_as_itself() {
    let mut solver = line_model().solver::<FullKsgd>().unwrap().clone();
    assert_eq!(reloaded(&solver).learn(&[9.0], 1.0), solver.learn(&[9.0], 1.0));
    assert!(refusal(&solver.to_bytes()).contains("bare solver"));
    assert!(Sgd::from_bytes(&solver.to_bytes()).unwrap_err().to_string().contains("method full"));
    assert!(FullKsgd::from_bytes(&line_model().to_bytes()).is_err());
}

#[test]
fn every_cut_and_every_flipped_bit_is_refused() {
    let bytes = line_model().to_bytes();
    assert!(refusal(&[]).contains("empty"));
    (1..bytes.len()).for_each(|length| assert!(refusal(&bytes[..length]).contains("cut short")));
    for bit in 0..8 * bytes.len() {
        let mut flipped = bytes.clone();
        flipped[bit / 8] ^= 1 << (bit % 8);
        refusal(&flipped);
    }
    assert!(refusal(&[&bytes[..], b"\n"].concat()).contains("damaged"));
    assert!(refusal(b"x,y\n1,3\n").contains("not a ksgd model"));
}

#[test]
fn a_file_from_a_later_release_is_named_as_such() {
    let mut bytes = line_model().to_bytes();
    bytes[8] = 7;
    let message = refusal(&bytes);
    assert!(message.contains("version 7") && message.contains("version 2"), "{message}");

    let mut model = Regression::new(Options { seed: Some(3), ..Options::default() }).unwrap();
    model.fit(batch(&line())).unwrap();
    for (known, unknown) in [(b"seed", "soil"), (b"full", "fine")] {
        let mut bytes = model.to_bytes();
        let at = bytes.windows(4).position(|window| window == known).unwrap();
        bytes[at..at + 4].copy_from_slice(unknown.as_bytes());
        repair_checksum(&mut bytes);
        let message = refusal(&bytes);
        assert!(message.contains("later release") && message.contains(unknown), "{message}");
    }
}

#[test]
fn saving_replaces_a_file_and_leaves_nothing_else() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.ksgd");
    fs::write(&path, "old").unwrap();
    let mut old = fs::File::open(&path).unwrap();
    line_model().save(&path).unwrap();
    assert_eq!(fit_of(&Regression::load(&path).unwrap()), fit_of(&line_model()));
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    assert_eq!(std::io::read_to_string(&mut old).unwrap(), "old", "it was written in place");

    let missing = folder.path().join("missing/model.ksgd");
    for error in [line_model().save(&missing).unwrap_err(), Regression::load(&missing).unwrap_err()]
    {
        assert!(matches!(error, Error::File { kind: std::io::ErrorKind::NotFound, .. }));
        assert!(error.to_string().contains("missing/model.ksgd"));
    }
}

#[cfg(unix)]
#[test]
fn saving_through_a_link_keeps_the_link_and_the_permissions() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let folder = tempfile::tempdir().unwrap();
    let [path, link] = ["model", "link"].map(|name| folder.path().join(name));
    fs::write(&path, "old").unwrap();
    fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).unwrap();
    symlink(&path, &link).unwrap();
    line_model().save(&link).unwrap();
    assert!(link.is_symlink() && Regression::load(&path).is_ok());
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn a_stream_that_is_still_gaining_columns_resumes() {
    let mut model = Regression::new(Options::default()).unwrap();
    let learn = |model: &mut Regression, row: u64| {
        let entries = (0..20).map(|entry| (20 * row + entry, 1.0 + (row * entry % 7) as f64));
        model.learn_keyed(entries, row as f64, 1.0).unwrap();
    };
    (0..30).for_each(|row| learn(&mut model, row));
    let mut resumed = reloaded(&model);
    assert_eq!(resumed.method(), Method::Reduced);
    for model in [&mut model, &mut resumed] {
        (30..35).for_each(|row| learn(model, row));
        model.end_pass().unwrap();
        assert_eq!((model.method(), model.rows()), (Method::Full, 35));
    }
    super::assert_close(&fit_of(&resumed), &fit_of(&model), 1e-8);
}
