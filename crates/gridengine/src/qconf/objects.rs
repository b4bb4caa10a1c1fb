//! Showing, adding, modifying and deleting whole objects of any class.

use std::collections::HashSet;
use std::path::Path;

use super::admin::{Admin, Draft, Outcome, Stream, name_list};
use super::classes::{self, Class};
use super::editor::edit;
use super::field::forget;
use super::text::{Document, could_join, print_per_host};
use crate::listing::{list, optional_list};
use crate::session::Words;
use crate::{Failure, Result};

pub const TEMPLATE: &str = "template";
const ONLY_NAME: &str = "global";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verb {
    Show,
    List,
    Add,
    AddFromFile,
    Modify,
    ModifyFromFile,
    Delete,
}

pub fn parse_option(option: &str) -> Option<(Verb, Class)> {
    // `-du` takes users off a list, so deleting the list has another name.
    let option = if option == "-dul" { "-du" } else { option };
    let (letter, rest) = option.strip_prefix('-')?.split_at_checked(1)?;
    classes::all().into_iter().find_map(|class| {
        let verb = match (letter, rest.strip_prefix(class.flag)?, class.key) {
            ("s", "", _) => Verb::Show,
            ("m", "", _) => Verb::Modify,
            ("M", "", _) => Verb::ModifyFromFile,
            ("s", "l", Some(_)) => Verb::List,
            ("a", "", Some(_)) => Verb::Add,
            ("A", "", Some(_)) => Verb::AddFromFile,
            ("d", "", Some(_)) => Verb::Delete,
            _ => return None,
        };
        Some((verb, class))
    })
}

pub fn run(
    admin: &mut Admin,
    verb: Verb,
    class: &Class,
    option: &str,
    words: &mut Words,
) -> Result<()> {
    match verb {
        Verb::List => admin.show(|draft| name_list((class.names)(draft), class.none)),
        Verb::Show => {
            let names = names(class, option, words)?;
            admin.show(|draft| {
                let texts = names.iter().map(|name| show(draft, class, name));
                Ok(texts.collect::<Outcome<Vec<_>>>()?.join("\n"))
            })
        }
        Verb::Add => {
            let name = words.optional_value().unwrap_or(TEMPLATE);
            edit(
                admin,
                |draft| template(draft, class, name),
                |draft, _, after| add(draft, class, after),
            )
        }
        Verb::Modify => names(class, option, words)?.iter().try_for_each(|name| {
            let original = |draft: &mut Draft| {
                class.require_to_show(draft, name)?;
                Ok(print(draft, class, name, false))
            };
            edit(admin, original, |draft, before, after| {
                modify(draft, class, Some(before), after)
            })
        }),
        Verb::AddFromFile | Verb::ModifyFromFile => {
            let document = Document::open(words.value(option)?).map_err(Failure::verbatim)?;
            check_file_name(class, &document.name)?;
            admin.change(|draft| match verb {
                Verb::AddFromFile => add(draft, class, &document),
                _ => modify(draft, class, None, &document),
            })
        }
        Verb::Delete => {
            let names = list(words, option)?;
            (names.iter()).try_for_each(|name| admin.change(|draft| delete(draft, class, name)))
        }
    }
}

fn names(class: &Class, option: &str, words: &mut Words) -> Outcome<Vec<String>> {
    if class.key.is_some() {
        return list(words, option);
    }
    let typed = optional_list(words);
    Ok(if typed.is_empty() {
        vec![ONLY_NAME.to_owned()]
    } else {
        typed
    })
}

/// Grid Engine takes the name of `-Mconf`'s file for the host that it is about.
fn check_file_name(class: &Class, path: &str) -> Outcome {
    let name = Path::new(path).file_name().unwrap_or_default();
    if class.flag == "conf" && could_join(&name.to_string_lossy()) {
        return Err(format!(
            "all hosts share one configuration, so {name:?} cannot have its own; call the file global"
        ));
    }
    Ok(())
}

pub fn show(draft: &mut Draft, class: &Class, name: &str) -> Outcome<String> {
    class.require_to_show(draft, name)?;
    let text = print(draft, class, name, true);
    Ok(if class.flag == "conf" {
        format!("#{name}:\n{text}\n")
    } else {
        text
    })
}

fn print(draft: &mut Draft, class: &Class, name: &str, reported: bool) -> String {
    let fields = class
        .fields
        .iter()
        .filter(|field| reported || !field.is_reported());
    let lines =
        fields.map(|field| class.line(field.name, &print_per_host(&field.get(draft, name))));
    class
        .key
        .map(|key| class.line(key, name))
        .into_iter()
        .chain(lines)
        .collect()
}

/// A new object's text. The draft is not fit to store afterwards.
pub fn template(draft: &mut Draft, class: &Class, name: &str) -> Outcome<String> {
    if name != TEMPLATE {
        check_new(draft, class, name)?;
    }
    (class.add)(draft, name);
    Ok(print(draft, class, name, false))
}

fn check_new(draft: &Draft, class: &Class, name: &str) -> Outcome {
    if class.is_listed(draft, name) {
        return Err(format!("{} \"{name}\" already exists", class.noun));
    }
    if name == TEMPLATE {
        return Err(format!(
            "the {} needs a name other than {TEMPLATE}",
            class.noun
        ));
    }
    (class.check_name)(name)
}

pub fn add(draft: &mut Draft, class: &Class, document: &Document) -> Outcome {
    let name = name_in(class, document)?;
    check_new(draft, class, name)?;
    (class.add)(draft, name);
    load(draft, class, name, None, document)?;
    draft.report(Stream::Err, "added", name, class.noun);
    Ok(())
}

/// Lines that were not touched since `before` are skipped, so that they undo nobody's change.
pub fn modify(
    draft: &mut Draft,
    class: &Class,
    before: Option<&Document>,
    after: &Document,
) -> Outcome {
    let name = name_in(class, after)?;
    if before.is_some_and(|before| name_in(class, before) != Ok(name)) {
        return Err(format!(
            "a {} cannot be renamed; add a copy and delete it",
            class.noun
        ));
    }
    class.require(draft, name)?;
    load(draft, class, name, before, after)?;
    match class.flag {
        "sconf" => draft.say(Stream::Err, "changed scheduler configuration"),
        _ => draft.report(Stream::Err, "modified", name, class.noun),
    }
    Ok(())
}

pub fn delete(draft: &mut Draft, class: &Class, name: &str) -> Outcome {
    class.require(draft, name)?;
    (class.remove)(draft, name)?;
    // The master would refuse it too, but not in the words that scripts look for.
    let referenced = |why| {
        format!(
            "denied: {} \"{name}\" is still referenced: {why}",
            class.noun
        )
    };
    draft.site.validate().map_err(referenced)?;
    forget(&mut draft.site, class.kind, name);
    let list = match class.flag {
        "hgrp" => "host group entry",
        "e" => "execution host",
        _ => class.noun,
    };
    draft.report(Stream::Err, "removed", name, list);
    Ok(())
}

fn name_in<'a>(class: &Class, document: &'a Document) -> Outcome<&'a str> {
    let Some(key) = class.key else {
        return Ok(ONLY_NAME);
    };
    let mut pairs = document.lines.iter().map(|line| line.key_and_value());
    let name = pairs.find_map(|(known, value)| (known == key).then_some(value));
    name.ok_or_else(|| format!("{}: there is no line `{key} NAME`; add one", document.name))
}

/// A setting that the document leaves out stays as it is.
fn load(
    draft: &mut Draft,
    class: &Class,
    name: &str,
    before: Option<&Document>,
    after: &Document,
) -> Outcome {
    let mut seen = HashSet::new();
    for line in &after.lines {
        let (key, value) = line.key_and_value();
        if !seen.insert(key.clone()) {
            return Err(after.blame(line, format!("{key} is there twice; keep one")));
        }
        let mut earlier = before.iter().flat_map(|before| &before.lines);
        if class.key == Some(&key) || earlier.any(|old| old.text == line.text) {
            continue;
        }
        let loaded = class
            .field(&key)
            .and_then(|field| match field.is_reported() {
                true => Ok(()),
                false => field.replace(draft, name, value),
            });
        loaded.map_err(|why| after.blame(line, why))?;
    }
    Ok(())
}
