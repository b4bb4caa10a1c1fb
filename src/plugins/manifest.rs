//! A plugin's `plugin.yaml`: the settings it takes, with their types and defaults.

use std::ops::RangeInclusive;

use indexmap::IndexMap;
use serde_json::Value as Json;

use super::Settings;
use crate::config::document::{Document, Entry, Node, Problem, Value};
use crate::config::hints;
use crate::config::section::{Section, boolean, items, one_of};

pub struct Manifest {
    settings: IndexMap<String, Setting>,
}

struct Setting {
    kind: Kind,
    range: RangeInclusive<f64>,
    /// With none, the setting is required.
    default: Option<Json>,
}

#[derive(Clone, Copy)]
enum Kind {
    String,
    Integer,
    Number,
    Boolean,
    List,
}

const KINDS: [(&str, Kind); 5] = [
    ("string", Kind::String),
    ("integer", Kind::Integer),
    ("number", Kind::Number),
    ("boolean", Kind::Boolean),
    ("list", Kind::List),
];

impl Manifest {
    pub fn read(document: &Document) -> anyhow::Result<Self> {
        let read = || -> Result<_, Problem> {
            let keys = Section::new(&document.root, "the manifest", &["description", "settings"])?;
            let declared = keys.named("settings")?.iter();
            declared
                .map(|entry| Ok((entry.key.clone(), Setting::read(entry)?)))
                .collect()
        };
        Ok(Self {
            settings: read().map_err(|problem| document.explain(problem))?,
        })
    }

    /// Checks what the config gives at `item`, and fills in the defaults.
    pub fn apply(
        &self,
        plugin: &str,
        item: &Node,
        given: Option<&Node>,
    ) -> Result<Settings, Problem> {
        let place = format!("plugin `{plugin}`");
        let known: Vec<_> = self.settings.keys().map(String::as_str).collect();
        let given = given
            .map(|node| Section::new(node, &place, &known))
            .transpose()?;
        let value_of = |name: &str, setting: &Setting| match given.unwrap_or_default().entry(name) {
            Some(entry) => setting.value(name, &entry.node),
            None => setting.default.clone().ok_or_else(|| {
                item.problem(format!(
                    "{place} needs a setting: `- {plugin}: {{{name}: ...}}`"
                ))
            }),
        };
        let settings = self.settings.iter();
        settings
            .map(|(name, setting)| Ok((name.clone(), value_of(name, setting)?)))
            .collect()
    }
}

impl Setting {
    fn read(entry: &Entry) -> Result<Self, Problem> {
        let place = format!("setting {}", hints::quote(&entry.key));
        if !entry
            .key
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || c == '_')
        {
            return Err(entry.problem(format!("name {place} with letters, digits and `_` only")));
        }
        let known = ["description", "type", "default", "optional", "min", "max"];
        let keys = Section::new(&entry.node, &place, &known)?;
        let min = keys.get("min", number)?.unwrap_or(f64::MIN);
        let max = keys.get("max", number)?.unwrap_or(f64::MAX);
        let mut setting = Self {
            kind: keys.get("type", one_of(&KINDS))?.unwrap_or(Kind::String),
            range: min..=max,
            default: (keys.get("optional", boolean)? == Some(true)).then_some(Json::Null),
        };
        if let Some(default) = keys.entry("default") {
            setting.default = Some(setting.value(&entry.key, &default.node)?);
        }
        Ok(setting)
    }

    /// A setting may be a secret, so a refusal does not quote it.
    fn value(&self, name: &str, node: &Node) -> Result<Json, Problem> {
        let scalar = |node: &Node| {
            let parsed = match &node.value {
                Value::Text(text) if !text.contains('\0') => self.parse(text),
                _ => {
                    Err("expected plain text; put it in quotes if it holds `: ` or `[`".to_owned())
                }
            };
            parsed.map_err(|fix| node.problem(format!("`{name}` has a bad value; {fix}")))
        };
        match self.kind {
            Kind::List => items(node).iter().map(scalar).collect(),
            _ => scalar(node),
        }
    }

    fn parse(&self, text: &str) -> Result<Json, String> {
        let value = match self.kind {
            Kind::String | Kind::List => text.into(),
            Kind::Boolean => boolean(text.trim())?.into(),
            Kind::Number => number(text.trim())?.into(),
            Kind::Integer => Json::from(
                text.trim()
                    .parse::<i64>()
                    .map_err(|_| "expected a whole number")?,
            ),
        };
        let (min, max) = (*self.range.start(), *self.range.end());
        match value.as_f64() {
            Some(number) if number < min => Err(format!("expected at least {min}")),
            Some(number) if number > max => Err(format!("expected at most {max}")),
            _ => Ok(value),
        }
    }
}

fn number(text: &str) -> Result<f64, String> {
    let number = text.parse().ok().filter(|number: &f64| number.is_finite());
    number.ok_or("expected a number, such as 1.5".to_owned())
}
