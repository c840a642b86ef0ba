//! What formulas mean, and how their mistakes are reported.

use ksgd::faer::Mat;
use ksgd::{Error, Frame, Kind, Options, Regression, Roles, Schema, Solver};

use super::{Table, assert_same};

/// Every pair of the levels of `g` and `h` occurs, with several values of the numbers.
fn table() -> Table {
    let row = |i: usize| {
        let [a, b, c, y] = [1.0, 2.3, 3.7, 5.1].map(|speed| 2.0 + (speed * i as f64).sin());
        format!("\n{a},{b},{c},{},{},{},{y}", ["v", "u"][i % 2], ["q", "r", "p"][i % 3], i % 5 / 3)
    };
    Table::new(&("a,b,unit c,g,h,k,y".to_owned() + &(0..36).map(row).collect::<String>()))
}

#[test]
fn formulas_multiply_out_with_the_contrasts_of_r() {
    for (formula, expected) in [
        ("y ~ 1", ""),
        ("y ~ a:b + b + a + b:a + a:a", "b a a:b"),
        ("y ~ a*b*k - a:b:k - b:k", "a b k a:b a:k"),
        ("y ~ (a + b + k)^2 - a", "b k a:b a:k b:k"),
        ("y ~ a - a + b + a", "a b"),
        ("y ~ . - g - h - `unit c`", "a b k"),
        ("log(y / a) ~ . - (h + k + Q('unit c'))", "b g=v"),
        ("~ a + poly(a, 3) + poly(b - 1, 2, raw = TRUE)", "a a^2 a^3 b - 1 (b - 1)^2"),
        ("y ~ g * h", "g=v h=q h=r g=v:h=q g=v:h=r"),
        ("y ~ g / h", "g=v g=u:h=q g=v:h=q g=u:h=r g=v:h=r"),
        ("y ~ g:h", "g=v:h=p g=u:h=q g=v:h=q g=u:h=r g=v:h=r"),
        ("y ~ 0 + g + h", "g=u g=v h=q h=r"),
        ("y ~ a:g + a:h", "a:g=u a:g=v a:h=q a:h=r"),
        ("y ~ a:b + a:g", "a:b a:g=u a:g=v"),
        ("y ~ a * C(h, ref = 'q')", "a h=p h=r a:h=p a:h=r"),
        ("y ~ C(k, Treatment(reference=1)) + C(a > 2)", "k=0 a > 2=1"),
        ("y ~ I(h == 'r') + np.log( a ) + I(a**2)", "I(h == 'r') np.log( a ) I(a**2)"),
    ] {
        let summary = table().fit(formula).unwrap().summary().unwrap();
        assert_eq!(summary.columns.join(" "), expected, "{formula}");
        assert_eq!(
            summary.targets[0].statistics.as_ref().unwrap().rank,
            summary.columns.len(),
            "{formula}"
        );
    }
}

#[test]
fn the_intercept_and_the_bar_become_options() {
    let options = |formula: &str| {
        let model =
            Regression::new(Options { formula: Some(formula.into()), ..Options::default() });
        model.unwrap().options().clone()
    };
    assert!(["y ~ a - 1", "y ~ -1 + a", "y ~ a + 0"].iter().all(|x| !options(x).fit_intercept));
    assert!(options("y ~ 0 + a + 1").fit_intercept);
    assert_eq!(options("y ~ a | Firm + `the year`").absorb, ["Firm", "the year"]);
    let [absorbed, plain] = ["y ~ a | k + h", "y ~ a + C(k) + h"].map(|x| table().fit(x).unwrap());
    assert_same(&table().predict(&absorbed).unwrap(), &table().predict(&plain).unwrap());
}

#[test]
fn arithmetic_has_the_precedences_of_r() {
    let table = Table::new("a,b,g,y\n3,2,u,0");
    for (expression, expected) in [
        ("-a^2 + 2^b^2", 7.0),
        ("(a > 2) == TRUE & b != False & b == '2.0'", 1.0),
        ("a - b - 1e-1 * 10 + .5", 0.5),
        ("12 / a / b * 2^-1", 1.0),
        ("a > 2 & b <= 1 | a != b", 1.0),
        ("!a > 5 & g != 'v'", 1.0),
        ("(a == 3) + (g == \"u\") + (b >= 3)", 2.0),
        ("log1p(exp(a) - 1) + sqrt(8 * b) + log2(b) + log10(100) + abs(-cos(0))", 11.0),
    ] {
        let model = table.fit(&format!("y ~ I({expression})")).unwrap();
        assert_same(&table.matrix(&model)[0], &[expected]);
    }
}

#[test]
fn an_offset_has_a_slope_of_one_and_a_target_keeps_its_scale() {
    let table = Table::new("x,t,y\n0,1,2\n1,3,18\n2,2,36\n3,,1");
    let model = table.fit("log(y) ~ x + offset(log(t))").unwrap();
    let fit = model.coefficients();
    assert_same(&[fit.intercepts[0], fit.slopes[0]], &[2_f64.ln(), 3_f64.ln()]);
    assert_same(&table.predict(&model).unwrap(), &[2.0, 18.0, 36.0, f64::NAN].map(f64::ln));
    assert_eq!(
        (model.variables(), model.target_names()),
        (vec!["x".into(), "t".into()], &["log(y)".to_owned()][..])
    );
    let error = Table::new("x\n1").predict(&model).unwrap_err();
    assert!(error.to_string().contains("no column \"t\""), "{error}");
}

#[test]
fn a_mistake_is_pointed_at() {
    let message = |formula| table().fit(formula).unwrap_err().to_string();
    assert_eq!(
        message("y ~ a + `unit d`"),
        "option formula: the table has no column \"unit d\"; did you mean \"unit c\"?\n  \
         y ~ a + `unit d`\n          ^^^^^^^^"
    );
    for (formula, reason, place) in [
        ("y ~ a + lgo(b)", "no function \"lgo\"; did you mean \"log\"?", 8),
        ("y ~ a +", "expected a column", 7),
        ("y ~ (a + b", "expected \")\"", 10),
        ("y ~ a^2", "a power goes inside I()", 5),
        ("y ~ 2 * a", "arithmetic goes inside I()", 4),
        ("y ~ a > 1", "a comparison goes inside I()", 6),
        ("y ~ unit c", "needs backticks", 9),
        ("y ~ a + `b", "not closed", 8),
        ("y ~ log(g)", "\"g\" is text, not numeric", 8),
        ("y ~ year(a)", "\"a\" is numeric, not a date", 9),
        ("y ~ I(g < 'v')", "expected a date", 10),
        ("y ~ a + y", "\"y\" is the target", 8),
        ("y ~ a:offset(b)", "offset() cannot stand here", 6),
        ("y ~ poly(a, 2, raw=FALSE)", "always raw", 19),
        ("y ~ a | g:h", "only columns", 9),
        ("y ~ system('ls')", "no function \"system\"", 4),
    ] {
        let message = message(formula);
        assert!(message.contains(reason), "{message}");
        assert_eq!(message.lines().last().unwrap().find('^'), Some(2 + place), "{message}");
    }
}

#[test]
fn a_value_outside_a_functions_domain_names_its_row_and_keeps_those_before() {
    let table = Table::new("x,g,y\n1,u,1\n,u,1\n2,u,2\n-3,v,3\n4,w,4");
    let options = Options { formula: Some("y ~ g + log(x)".into()), ..Options::default() };
    let mut model = Regression::new(options).unwrap();
    let error = table.learn(&mut model).unwrap_err();
    assert_eq!(error.to_string(), "row 4, column \"log(x)\": log(-3) is not a finite number");
    assert_eq!((model.rows(), model.tally().skipped(), model.columns()), (2, 1, 2));
    assert!(matches!(table.predict(&model), Err(Error::Cell { row: 3, .. })));
}

#[test]
fn a_formula_past_a_limit_is_refused() {
    let many = (0..40).map(|i| format!("I(a + {i})")).collect::<Vec<_>>();
    for formula in [
        format!("y ~ {}a", "a + ".repeat(1 << 18)),
        format!("y ~ {}a", "(".repeat(100_000)),
        format!("y ~ I({}a)", "-".repeat(100_000)),
        format!("y ~ I({}a)", "a^".repeat(100_000)),
        format!("y ~ {}", many.join("*")),
        format!("y ~ ({})^20", many.join("+")),
    ] {
        let message = table().fit(&formula).unwrap_err().to_string();
        assert!(message.contains("the limit") && message.len() < 400, "{message}");
    }
    assert_eq!(table().fit(&format!("y ~ I({}a)", "a + ".repeat(20_000))).unwrap().columns(), 1);
}

const PARTS: &str =
    "y ~ year(t) + quarter(t) + month(t) + day(t) + weekday(t) + hour(t) + minute(t)";

/// The calendar is stepped a day at a time from Monday 1 January 1900, past two century years.
#[test]
fn the_parts_of_a_date_are_those_of_the_calendar() {
    let (mut text, mut expected, mut seconds) = ("t,y".to_owned(), Vec::new(), Vec::new());
    let mut days = 0;
    for (year, month) in (1900..2002).flat_map(|year| (1..=12).map(move |month| (year, month))) {
        let is_leap = year % 4 == 0 && year != 1900;
        let length = [31, 28 + i32::from(is_leap), 31, 30, 31, 30, 31, 31, 30, 31, 30, 31]
            [month as usize - 1];
        for day in [1, length] {
            let (today, hour) = (days + day - 1, (days + day) % 24);
            text += &format!("\n{year}-{month:02}-{day:02}T{hour:02}:59:59.5+02:00,0");
            seconds.push(f64::from(today - 25_567) * 86_400.0 + f64::from(hour) * 3600.0 + 3599.5);
            expected.extend(
                [year, (month - 1) / 3 + 1, month, day, today % 7 + 1, hour, 59].map(f64::from),
            );
        }
        days += length;
    }
    let table = Table::new(&text);
    let model = table.fit(PARTS).unwrap();
    assert_eq!(table.matrix(&model).concat(), expected);

    let schema = Schema::new("typed", [("t", Kind::Timestamp)]);
    let mut bound = model.bind(&schema, &Roles::default(), ksgd::Purpose::Predict).unwrap();
    let (numbers, mut found) = (Mat::from_fn(seconds.len(), 1, |row, _| seconds[row]), Vec::new());
    let read = |batch: ksgd::Batch<'_>, _: &[usize]| {
        found.extend((0..batch.rows.len()).flat_map(|row| super::dense_row(batch.rows, row, 7)));
        Ok(())
    };
    model.read_frame(&mut bound, &Frame::new(numbers.as_ref()), read).unwrap();
    assert_eq!(found, expected);
}

#[test]
fn a_date_is_read_only_where_its_order_is_known() {
    let table = Table::new(
        "t,y\n2024/2/1,0\n1.2.2024,0\n01-Feb-2024,0\nNA,0\nFebruary 1 2024 12:00 AM,0\n2024-02,0",
    );
    assert_eq!(
        table.matrix(&table.fit(PARTS).unwrap()),
        [[2024.0, 1.0, 2.0, 1.0, 4.0, 0.0, 0.0]; 5]
    );
    for date in ["1/2/2024", "2023-02-29", "2024-01-01 24:00", "soon"] {
        let error = Table::new(&format!("t,y\n2024-01-01,0\n{date},0")).fit(PARTS).unwrap_err();
        assert!(matches!(error, Error::Cell { row: 1, .. }), "{date}");
    }
    let table = Table::new("t,y\n1/2/2024,0\n3/4/99,0");
    let parts =
        |order| table.matrix(&table.fit(&format!("y ~ month({order}(t)) + year(t)")).unwrap());
    assert_eq!(parts("dmy"), [[2.0, 2024.0], [4.0, 1999.0]]);
    let later = table.fit("y ~ year(mdy(t)) + I(t >= '2024-01-02') + I(t < '1999-03-04 0:01')");
    assert_eq!(table.matrix(&later.unwrap()), [[2024.0, 1.0, 0.0], [1999.0, 0.0, 1.0]]);
    assert_eq!(parts("mdy"), [[1.0, 2024.0], [3.0, 1999.0]]);
}
