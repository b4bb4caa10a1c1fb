//! `-aattr`, `-mattr`, `-rattr` and `-dattr`: changes to single settings.

use super::admin::{Admin, Draft, Outcome, Stream};
use super::classes::{self, Class};
use super::codec::Shape;
use super::field::{Field, Place, value_for};
use super::text::{Document, clean, is_none, read_host};
use crate::listing::list;
use crate::session::Words;
use crate::{Failure, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Edit {
    Add,
    Modify,
    Replace,
    Delete,
}

pub fn run(admin: &mut Admin, option: &str, words: &mut Words) -> Result<()> {
    let edit = match option.to_lowercase().as_str() {
        "-aattr" => Edit::Add,
        "-mattr" => Edit::Modify,
        "-rattr" => Edit::Replace,
        _ => Edit::Delete,
    };
    let class = classes::of_kind(words.value(option)?).map_err(Failure::verbatim)?;
    let changes = if option.contains(char::is_uppercase) {
        let document = Document::open(words.value(option)?).map_err(Failure::verbatim)?;
        let pairs = document.lines.iter().map(|line| line.key_and_value());
        let settings = pairs.filter(|(key, _)| class.key != Some(key));
        settings
            .map(|(key, value)| (key, value.to_owned()))
            .collect()
    } else {
        vec![(
            words.value(option)?.to_owned(),
            clean(words.value(option)?)?,
        )]
    };
    for target in list(words, option)? {
        admin.change(|draft| apply(draft, &class, edit, &changes, &target))?;
    }
    Ok(())
}

/// Splits `QUEUE@HOST`. Other classes have no hosts.
pub fn split_target<'a>(class: &Class, target: &'a str) -> Outcome<(&'a str, Option<String>)> {
    match target.split_once('@').filter(|_| class.kind == "queue") {
        Some((queue, host)) => Ok((queue, Some(read_host(host)?))),
        None => Ok((target, None)),
    }
}

pub fn apply(
    draft: &mut Draft,
    class: &Class,
    edit: Edit,
    changes: &[(String, String)],
    target: &str,
) -> Outcome {
    let (object, own_host) = split_target(class, target)?;
    class.require(draft, object)?;
    for (name, text) in changes {
        let (field, own_host) = (class.field(name)?, own_host.as_deref());
        let given = field.read(text)?;
        if given.default.is_empty() && given.overrides.is_empty() {
            return Err(format!(
                "the value for {name} is empty; in a shell, put it in single quotes"
            ));
        }
        let default = Some((own_host, &given.default)).filter(|(_, text)| !text.is_empty());
        let overrides = given
            .overrides
            .iter()
            .map(|(host, text)| (Some(host.as_str()), text));
        for (host, text) in default.into_iter().chain(overrides) {
            let place = Place { object, host };
            match (field.shape, edit) {
                (Shape::Single, Edit::Delete) if host.is_some() => field.set(draft, place, None)?,
                (Shape::Single, Edit::Delete) => {
                    return Err(format!(
                        "{name} is not a list; give it another value with -mattr"
                    ));
                }
                (Shape::Single, _) | (_, Edit::Replace) => field.set(draft, place, Some(text))?,
                (_, Edit::Modify) if name == "qtype" => field.set(draft, place, Some(text))?,
                _ => edit_list(draft, class, field, place, edit, text)?,
            }
        }
    }
    let name = object.split('/').next().unwrap_or(object);
    draft.report(Stream::Out, "modified", name, class.noun);
    Ok(())
}

/// A host's own list starts empty, not as a copy of the default.
fn edit_list(
    draft: &mut Draft,
    class: &Class,
    field: &Field,
    place: Place,
    edit: Edit,
    text: &str,
) -> Outcome {
    if is_none(text) && edit == Edit::Modify {
        return Err(
            "\"NONE\" is not a valid list attribute value for -mattr.  Try using -rattr instead."
                .into(),
        );
    }
    let setting = field.get(draft, place.object);
    let current = value_for(&setting, place.host).map_or("", String::as_str);
    let mut items = field.shape.items(&draft.site, current);
    let before = items.clone();
    let owner = if class.kind == "queue" {
        place.object
    } else {
        class.kind
    };
    let list = format!("\"{}\" of \"{owner}\"", field.name);
    if edit == Edit::Modify && items.is_empty() {
        draft.say(
            Stream::Out,
            format!("{list} is empty - Adding new element(s)."),
        );
    }
    for (key, whole) in field.shape.items(&draft.site, text) {
        let note = match (edit, items.iter().position(|(known, _)| *known == key)) {
            (Edit::Add, Some(_)) => {
                format!("No modification because \"{key}\" already exists in {list}")
            }
            (Edit::Delete, None) => format!("\"{key}\" does not exist in {list}"),
            (Edit::Delete, Some(at)) => {
                items.remove(at);
                continue;
            }
            (_, Some(at)) => {
                items[at].1 = whole;
                continue;
            }
            (_, None) => {
                items.push((key.clone(), whole));
                if edit == Edit::Add || before.is_empty() {
                    continue;
                }
                format!("Unable to find \"{key}\" in {list} - Adding new element.")
            }
        };
        draft.say(Stream::Out, note);
    }
    if items == before {
        return Ok(());
    }
    field.set(draft, place, Some(&Shape::join(&items)))
}
