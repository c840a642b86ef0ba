use ksgd::{Alpha, Error, Method, OptionKind, Options, Regression, Solver};
use ksgd_testdata::gaussian;

use super::{Mode, check_each, default_modes, fit_of};

/// Values of an option's kind that might differ from its default.
fn examples(kind: OptionKind) -> Vec<&'static str> {
    match kind {
        OptionKind::Flag => vec!["true", "false"],
        OptionKind::Count => vec!["1", "6"],
        OptionKind::Number => vec!["0.9", "0.01"],
        OptionKind::NumberOrAuto => vec!["0.9", "auto"],
        OptionKind::Choice(words) => {
            words.iter().map(|&word| if word == "hac:LAGS" { "hac:2" } else { word }).collect()
        }
        _ => Vec::new(),
    }
}

#[test]
fn every_option_survives_its_text() {
    for option in Options::TABLE {
        assert!(option.help.ends_with('.') && !option.help.starts_with(' '), "{}", option.help);
        for text in examples(option.kind) {
            let mut options = Options::default();
            options.set(option.name, &format!(" {} ", text.to_uppercase())).unwrap();
            assert_eq!(options.get(option.name).as_deref(), Some(text));
        }
    }
    let awkward = Options { alpha: Some(Alpha::Fixed(0.1 + 0.2)), ..Options::default() };
    let mut read = Options::default();
    awkward.changed().iter().for_each(|(name, text)| read.set(name, text).unwrap());
    assert_eq!(read, awkward);
}

#[test]
fn wrong_text_is_refused_with_what_is_expected() {
    let message = |name, text| Options::default().set(name, text).unwrap_err().to_string();
    assert_eq!(message("memory", "-1"), "option memory: must be a whole number from 0, not \"-1\"");
    assert_eq!(message("prior", "x"), "option prior: must be one of scaled, identity, not \"x\"");
    assert_eq!(message("speed", "1"), "there is no option \"speed\"");
    assert_eq!("ada_lr".parse(), Ok(Method::AdaLr));
}

/// The fit under one more option, or `None` if the option is refused by name.
fn fit_with(mode: &Mode, name: &str, text: &str) -> Option<(Vec<f64>, u64)> {
    let (table, _) = gaussian(1600, 3, 1.0, 2);
    let mut options = mode.options.clone();
    if options.method == Method::RadaVr {
        options.passes = Some(4);
    }
    options.set(name, text).unwrap();
    let fit = Regression::new(options).and_then(|mut model| {
        model.grow(3)?;
        mode.with_batch(&table, 0..1600, |batch| model.fit(batch))?;
        Ok((fit_of(&model), model.rows()))
    });
    match fit {
        Err(Error::InvalidOption { name: refused, .. }) if refused == name => None,
        // An option that makes the fit diverge has not been ignored.
        Err(Error::Row { fault: ksgd::Fault::Diverged, .. }) => None,
        // Nor has a family that refuses these targets.
        Err(Error::Row { fault: ksgd::Fault::OutOfRange(..), .. }) => None,
        other => Some(other.unwrap_or_else(|error| panic!("{name}={text}: {error}"))),
    }
}

#[test]
fn every_option_is_refused_or_has_an_effect() {
    check_each(default_modes(), |mode| {
        // These leave a result as it is: one pass of `full` is already what any number would give.
        // The options of the design and of groups act on tables, and not on plain rows.
        // `se` changes only the errors.
        let is_auto = mode.options.method == Method::Auto;
        let inert = |name| {
            ["method", "seed", "threads", "formula", "absorb", "missing", "na"].contains(&name)
                || ["group", "time", "window_span", "half_life_span"].contains(&name)
                || ["se", "cluster", "classes"].contains(&name)
                || name == "unpenalized"
                || is_auto && name == "passes"
        };
        for option in Options::TABLE.iter().filter(|option| !inert(option.name)) {
            let texts = examples(option.kind);
            let [first, second] = [0, 1].map(|index| fit_with(mode, option.name, texts[index]));
            assert!(first.is_none() || first != second, "{} is ignored", option.name);
        }
    });
}

#[test]
fn a_refusal_comes_when_the_model_is_built_and_names_the_methods_to_use() {
    let refusal = |options| Regression::new(options).unwrap_err().to_string();
    assert_eq!(
        refusal(Options { window: Some(9), ..Options::of(Method::Reduced) }),
        "option window: method reduced cannot honour it; it is for full"
    );
    let message = refusal(Options { memory: Some(9), ..Options::default() });
    assert!(message.contains("auto is full") && message.contains("reduced, sketch"), "{message}");
}

#[test]
fn values_out_of_range_are_refused_by_every_method() {
    let wrong = [
        ("eta", "-1"),
        ("gamma", "nan"),
        ("alpha", "-1"),
        ("forgetting", "1.5"),
        ("half_life", "0"),
        ("window", "0"),
        ("passes", "0"),
        ("threads", "99999"),
    ];
    for (&method, (name, text)) in Method::ALL.iter().flat_map(|m| wrong.map(|pair| (m, pair))) {
        let mut options = Options::of(method);
        options.set(name, text).unwrap();
        let result = Regression::new(options);
        assert!(
            matches!(result, Err(Error::InvalidOption { name: refused, .. }) if refused == name),
            "{method} with {name}={text}"
        );
    }
}
