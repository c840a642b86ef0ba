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

pub fn report(error: &anyhow::Error) -> ExitCode {
    let (status, message) = match (error.downcast_ref(), error.downcast_ref()) {
        _ if is_closed_pipe(error) => return ExitCode::SUCCESS,
        (Some(Failure::Interrupted(message)), _) => (INTERRUPTED, message.clone()),
        (Some(Failure::WrongCall(message)), _) => (2, format!("error: {message}")),
        (_, Some(ksgd::Error::InvalidOption { name, reason })) => {
            (2, format!("error: --{}: {reason}", flag(name)))
        }
        _ => (1, format!("error: {error:#}")),
    };
    let _ = writeln!(io::stderr(), "{message}");
    ExitCode::from(status)
}
