//! A flag for each of the library's options, made from its table.

use clap::builder::{PossibleValue, PossibleValuesParser};
use clap::{Arg, ArgAction, ArgMatches, Command};
use ksgd::{Method, OptionInfo, OptionKind, Options};

const INTERCEPT: &str = "fit_intercept";
const NO_INTERCEPT: &str = "no-intercept";
/// Options that also govern the reading, so that every command has flags of its own for them.
const OF_READING: [&str; 3] = ["threads", "missing", "na"];

/// The options that the call gives, by the library's names.
#[derive(Clone, Debug, Default)]
pub struct ModelOptions(Vec<(&'static str, String)>);

impl ModelOptions {
    /// `options` with the given values in the place of its own.
    pub fn applied_to(&self, mut options: Options) -> ksgd::Result<Options> {
        self.0.iter().try_for_each(|(name, text)| options.set(name, text)).map(|()| options)
    }
}

pub fn flag(option: &str) -> String {
    option.trim_end_matches("_span").replace('_', "-")
}

fn offered() -> impl Iterator<Item = &'static OptionInfo> {
    // --window and --half-life take spans too.
    let has_flag = |x: &&OptionInfo| !OF_READING.contains(&x.name) && x.kind != OptionKind::Span;
    Options::TABLE.iter().filter(has_flag)
}

fn argument(option: &OptionInfo) -> Arg {
    let help = |text: &str| text.trim().trim_end_matches('.').replace('`', "");
    let argument = Arg::new(option.name).long(flag(option.name)).help(help(option.help));
    let argument = argument.allow_negative_numbers(true).ignore_case(true);
    match option.kind {
        _ if option.name == "method" => {
            let value = |x: &Method| PossibleValue::new(x.name()).help(help(x.help()));
            let methods = PossibleValuesParser::new(Method::ALL.iter().map(value));
            argument.value_name("NAME").value_parser(methods)
        }
        OptionKind::Flag => argument.value_name("true|false"),
        OptionKind::Count => argument.value_name("N"),
        OptionKind::Number => argument.value_name("X"),
        OptionKind::NumberOrAuto => argument.value_name("X|auto"),
        OptionKind::Choice(words) => argument.value_name(words.join("|")),
        OptionKind::List => argument.value_name("A,B"),
        _ => argument.value_name("TEXT"),
    }
}

impl clap::Args for ModelOptions {
    fn augment_args(command: Command) -> Command {
        let no_intercept = Arg::new(NO_INTERCEPT).long(NO_INTERCEPT).action(ArgAction::SetTrue);
        (command.next_help_heading("Model"))
            .args(offered().map(argument))
            .mut_arg(INTERCEPT, |argument| argument.hide(true).conflicts_with(NO_INTERCEPT))
            .arg(no_intercept.help("Fit no intercept"))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for ModelOptions {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = |x: &OptionInfo| Some((x.name, matches.get_one::<String>(x.name)?.clone()));
        let intercept = matches.get_flag(NO_INTERCEPT).then(|| (INTERCEPT, "false".into()));
        Ok(Self(offered().filter_map(given).chain(intercept).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|options| *self = options)
    }
}
