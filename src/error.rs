//! Errors as the user reads them: the cause, then the next step.

use std::fmt::{self, Display};

/// A link in an error's chain that holds advice and no cause.
#[derive(Debug)]
struct NextStep {
    advice: String,
    error: anyhow::Error,
}

impl Display for NextStep {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.advice)
    }
}

impl std::error::Error for NextStep {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.error.as_ref())
    }
}

pub trait Advise<T> {
    /// Adds a next step to the error. Those added earlier are printed first.
    fn advise(self, next_step: impl Into<String>) -> anyhow::Result<T>;
}

impl<T, E: Into<anyhow::Error>> Advise<T> for Result<T, E> {
    fn advise(self, next_step: impl Into<String>) -> anyhow::Result<T> {
        self.map_err(|error| advised(error.into(), next_step))
    }
}

pub fn problem(cause: impl Into<String>, next_step: impl Into<String>) -> anyhow::Error {
    advised(anyhow::Error::msg(cause.into()), next_step)
}

pub fn advised(error: anyhow::Error, next_step: impl Into<String>) -> anyhow::Error {
    let advice = next_step.into();
    NextStep { advice, error }.into()
}

/// The causes on one line, then each next step on its own.
pub fn explain(error: &anyhow::Error) -> String {
    let mut text = cause(error);
    for step in next_steps(error) {
        text += &format!("\n  next: {step}");
    }
    text
}

/// [`explain`] without the line breaks between cause and next steps, for a table or a log.
pub fn summarise(error: &anyhow::Error) -> String {
    let parts = [cause(error)].into_iter().chain(next_steps(error));
    parts.collect::<Vec<_>>().join("; ")
}

pub fn cause(error: &anyhow::Error) -> String {
    let causes = error.chain().filter(|link| !link.is::<NextStep>());
    let causes: Vec<_> = causes.map(ToString::to_string).collect();
    causes.join(": ")
}

fn next_steps(error: &anyhow::Error) -> impl Iterator<Item = String> {
    error.chain().rev().filter_map(|link| {
        let ours = link.downcast_ref::<NextStep>().map(|step| &step.advice);
        let providers = || Some(&link.downcast_ref::<cloud::Error>()?.next_step);
        ours.or_else(providers).cloned()
    })
}

#[cfg(test)]
mod tests {
    use anyhow::Context;

    use super::*;

    #[test]
    fn advice_stays_apart_from_causes_however_they_are_layered() {
        let error = Err::<(), _>(problem("port 22 is silent", "open it"))
            .context("cannot reach master")
            .advise("start again")
            .unwrap_err();
        assert_eq!(
            explain(&error),
            "cannot reach master: port 22 is silent\n  next: open it\n  next: start again"
        );
    }
}
