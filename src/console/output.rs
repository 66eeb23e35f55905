//! The only code that writes to stdout and stderr.

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};

use serde::Serialize;

use super::escape::{escape, is_terminal_control};
use super::redact::redact;
use super::{Error, Result, Status, progress};

static IS_VERBOSE: AtomicBool = AtomicBool::new(false);

/// Writes bytes that the program itself composed to stdout.
pub fn print_raw(bytes: &[u8]) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        // A reader that has seen enough, such as `head`, must not abort the work.
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::failed(format!("cannot write to standard output: {cause}")))
        }
        _ => Ok(()),
    }
}

/// Writes one line of data to stdout.
pub fn print(line: impl Display) -> Result<()> {
    print_raw(format!("{}\n", escape(&line.to_string())).as_bytes())
}

/// Writes a `--json` report to stdout, on one line.
pub fn print_json(report: &impl Serialize) -> Result<()> {
    print_raw((to_json(report)? + "\n").as_bytes())
}

/// JSON on one line, which cannot drive a terminal.
pub fn to_json(report: &impl Serialize) -> Result<String> {
    let json = serde_json::to_string(report)
        .map_err(|cause| Error::failed(format!("cannot write the report as JSON: {cause}")))?;
    let mut escaped = String::with_capacity(json.len() + 1);
    for c in json.chars() {
        if is_terminal_control(c) {
            escaped.push_str(&format!("\\u{:04x}", u32::from(c)));
        } else {
            escaped.push(c);
        }
    }
    Ok(escaped)
}

/// Logs one line to stderr.
pub fn note(line: impl Display) {
    let line = format!("{}\n", escape(&redact(&line.to_string())));
    // A failure to write to stderr cannot be reported anywhere.
    progress::suspend(|| drop(io::stderr().write_all(line.as_bytes())));
}

/// Turns [`verbose`] on or off for the whole process.
pub fn set_verbose(is_verbose: bool) {
    IS_VERBOSE.store(is_verbose, Ordering::Relaxed);
}

/// Logs one line to stderr under `--verbose`, redacted and escaped like any other.
///
/// Never call it for each request or datagram: an outsider could then fill the log.
pub fn verbose(line: impl Display) {
    if IS_VERBOSE.load(Ordering::Relaxed) {
        note(format_args!("verbose: {line}"));
    }
}

pub fn warn(line: impl Display) {
    note(format_args!("warning: {line}"));
}

/// Shows an error with its details and hints.
pub fn report(error: &Error) {
    let heading = if error.status() == Status::Refused { "refused" } else { "error" };
    note(format_args!("{heading}: {error}"));
    for detail in error.details() {
        note(format_args!("  {detail}"));
    }
    for hint in error.hints() {
        note(format_args!("hint: {hint}"));
    }
}

/// Ends a command: shows its error, if any, and gives its exit code.
pub fn exit_code(outcome: Result<Status>) -> ExitCode {
    let status = outcome.unwrap_or_else(|error| {
        report(&error);
        error.status()
    });
    ExitCode::from(status as u8)
}
