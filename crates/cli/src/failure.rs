//! Errors as messages and exit statuses.

use std::io::{self, Write};
use std::process::ExitCode;

use crate::model_options::flag;

/// The status of a shell's command that Ctrl-C has ended.
pub const INTERRUPTED: u8 = 130;

/// A failure that is not the data's fault.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("{0}")]
    WrongCall(String),
    #[error("{0}")]
    Interrupted(String),
}

pub fn wrong_call(message: impl Into<String>) -> anyhow::Error {
    Failure::WrongCall(message.into()).into()
}

pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    let kind = error.downcast_ref::<io::Error>().map(io::Error::kind);
    kind == Some(io::ErrorKind::BrokenPipe)
}

/// The library's advice names a role between backticks. Later lines quote the user's formula.
fn with_flags(message: &str) -> String {
    let (advice, rest) = message.split_at(message.find('\n').unwrap_or(message.len()));
    let roles = ["target", "ignore", "text", "numeric", "haar", "haar_range"];
    let replace =
        |text: String, role| text.replace(&format!("`{role}`"), &format!("--{}", flag(role)));
    roles.into_iter().fold(advice.into(), replace) + rest
}

pub fn report(error: &anyhow::Error) -> ExitCode {
    let (status, message) = match (error.downcast_ref(), error.downcast_ref()) {
        _ if is_closed_pipe(error) => return ExitCode::SUCCESS,
        (Some(Failure::Interrupted(message)), _) => (INTERRUPTED, message.clone()),
        (Some(Failure::WrongCall(message)), _) => (2, format!("error: {message}")),
        (_, Some(ksgd::Error::InvalidOption { name, reason })) => {
            (2, format!("error: --{}: {}", flag(name), with_flags(reason)))
        }
        _ => (1, with_flags(&format!("error: {error:#}"))),
    };
    let _ = writeln!(io::stderr(), "{message}");
    ExitCode::from(status)
}
