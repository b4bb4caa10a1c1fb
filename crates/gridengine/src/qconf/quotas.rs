//! Showing, adding and modifying whole resource quota sets.

use scheduler::{QuotaLimit, QuotaRule, QuotaSet, Value};

use super::admin::{Admin, Draft, Outcome, Stream};
use super::editor::edit;
use super::objects::TEMPLATE;
use super::rules::{print_set, read_sets};
use super::text::Document;
use crate::listing::optional_list;
use crate::session::Words;
use crate::{Failure, Result};

const NOUN: &str = "resource quota set";

pub fn run(admin: &mut Admin, option: &str, words: &mut Words) -> Result<()> {
    if matches!(option, "-Arqs" | "-Mrqs") {
        let document = Document::open(words.value(option)?).map_err(Failure::verbatim)?;
        let names = optional_list(words);
        return admin.change(|draft| match option {
            "-Arqs" => add(draft, &document),
            _ => modify(draft, &document, &names),
        });
    }
    let names = optional_list(words);
    match option {
        "-srqs" => admin.show(|draft| show(draft, &names)),
        "-arqs" => edit(
            admin,
            |draft| Ok(templates(draft, &names)),
            |draft, _, after| add(draft, after),
        ),
        _ => edit(
            admin,
            |draft| show(draft, &names),
            |draft, _, after| modify(draft, after, &names),
        ),
    }
}

/// With no `names`, all of them.
pub fn show(draft: &Draft, names: &[String]) -> Outcome<String> {
    let sets = draft.site.quotas.iter();
    let chosen = sets.filter(|set| names.is_empty() || names.contains(&set.name));
    let text: String = chosen.map(|set| print_set(draft, set)).collect();
    if text.is_empty() {
        return Err("No resource quota set found".to_owned());
    }
    Ok(text)
}

fn templates(draft: &Draft, names: &[String]) -> String {
    let unnamed = [TEMPLATE.to_owned()];
    let names = if names.is_empty() { &unnamed } else { names };
    let rule = QuotaRule {
        limits: vec![("slots".into(), QuotaLimit::Fixed(Value::Amount(0)))],
        ..QuotaRule::default()
    };
    let sets = names.iter().map(|name| QuotaSet {
        name: name.clone(),
        rules: vec![rule.clone()],
        ..QuotaSet::default()
    });
    sets.map(|set| print_set(draft, &set)).collect()
}

pub fn add(draft: &mut Draft, document: &Document) -> Outcome {
    let sets = read_sets(draft, document)?;
    if sets.is_empty() {
        return Err(format!("{} holds no {NOUN}", document.name));
    }
    for set in sets {
        if draft.site.quotas.iter().any(|known| known.name == set.name) {
            return Err(format!("{NOUN} \"{}\" already exists", set.name));
        }
        draft.report(Stream::Out, "added", &set.name, NOUN);
        draft.site.quotas.push(set);
    }
    Ok(())
}

/// With no `names`, the document replaces every set.
pub fn modify(draft: &mut Draft, document: &Document, names: &[String]) -> Outcome {
    let sets = read_sets(draft, document)?;
    if names.is_empty() {
        replace_all(draft, sets);
        return Ok(());
    }
    for name in names {
        let new = sets.iter().find(|set| set.name == *name);
        let new = new.ok_or_else(|| format!("{} holds no {NOUN} \"{name}\"", document.name))?;
        let old = draft.site.quotas.iter_mut().find(|set| set.name == *name);
        *old.ok_or_else(|| format!("denied: {NOUN} \"{name}\" does not exist"))? = new.clone();
        draft.report(Stream::Err, "modified", name, NOUN);
    }
    Ok(())
}

fn replace_all(draft: &mut Draft, sets: Vec<QuotaSet>) {
    let old = std::mem::take(&mut draft.site.quotas);
    let has = |sets: &[QuotaSet], name: &str| sets.iter().any(|set| set.name == name);
    for gone in old.iter().filter(|set| !has(&sets, &set.name)) {
        draft.report(Stream::Err, "removed", &gone.name, NOUN);
    }
    for set in &sets {
        let deed = if has(&old, &set.name) {
            "modified"
        } else {
            "added"
        };
        draft.report(Stream::Err, deed, &set.name, NOUN);
    }
    draft.site.quotas = sets;
}
