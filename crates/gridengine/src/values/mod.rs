//! Grid Engine's ways of writing values, read and printed. Errors are sentences for the user.

mod amounts;
mod dates;
mod jobs;
mod requests;
#[cfg(test)]
mod tests;

pub use amounts::*;
pub use dates::*;
pub use jobs::*;
pub use requests::*;

/// The items of a list that commas or blanks divide.
pub fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split([',', ' ', '\t', '\n', '\r'])
        .filter(|item| !item.is_empty())
}

pub(crate) fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}
