//! Changes that are typed in the user's editor.

use std::io::Write;
use std::process::Command;
use std::{env, fs};

use super::admin::{Admin, Draft, Outcome};
use super::text::Document;
use crate::Result;

/// Opens the text that `original` gives, then stores what `change` makes of it before and after.
pub fn edit(
    admin: &mut Admin,
    original: impl FnOnce(&mut Draft) -> Outcome<String>,
    change: impl Fn(&mut Draft, &Document, &Document) -> Outcome,
) -> Result<()> {
    let text = match original(&mut admin.read()?) {
        Ok(text) => text,
        Err(why) => {
            admin.fail(why);
            return Ok(());
        }
    };
    let cannot_write = |error| format!("cannot make a file to edit: {error}; check TMPDIR");
    let file = tempfile::Builder::new().prefix("qconf-").tempfile();
    let mut path = file.map_err(cannot_write)?.into_temp_path();
    fs::write(&path, &text).map_err(cannot_write)?;

    admin.session.out.flush()?;
    let editor = env::var("EDITOR").ok().filter(|editor| !editor.is_empty());
    let editor = editor.unwrap_or_else(|| "vi".to_owned());
    // EDITOR is a command line, such as `code --wait`.
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", &format!("{editor} \"$1\""), "qconf"]);
    let status = shell.arg(&path).status();
    let status = status.map_err(|error| format!("cannot start {editor:?}: {error}"))?;
    if !status.success() {
        return Err(format!(
            "the editor {editor:?} failed ({status}), so nothing was changed; \
             set EDITOR, or use the option that reads a file"
        )
        .into());
    }

    let name = path.display().to_string();
    path.disable_cleanup(true);
    let (before, after) = (Document::parse(&name, &text)?, Document::open(&name)?);
    match admin.try_change(|draft| change(draft, &before, &after))? {
        Ok(()) => path.disable_cleanup(false),
        Err(why) => admin.fail(format!(
            "{why}\nNothing was changed. Your edit is kept in {name}"
        )),
    }
    Ok(())
}
