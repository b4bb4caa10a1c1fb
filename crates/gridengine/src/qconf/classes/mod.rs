//! The kinds of object that `qconf` manages, each as a table.

mod configuration;
mod host;
mod queue;
mod small;

use super::admin::{Draft, Outcome};
use super::field::Field;
use super::text::check_name;
use crate::session::nearest;

pub use host::{group_members, host_group};
pub use queue::queue;

pub struct Class {
    /// The end of its options' names, as `q` is in `-sq`.
    pub flag: &'static str,
    /// Its name for `-mattr`.
    pub kind: &'static str,
    /// Its name in messages.
    pub noun: &'static str,
    /// The setting that holds an object's name. `None` if there is only one object.
    pub key: Option<&'static str>,
    /// Of the column of settings' names.
    pub width: usize,
    pub fields: Vec<Field>,
    pub names: fn(&Draft) -> Vec<String>,
    /// Whether an object is there for changing, although it is not listed.
    pub implied: fn(&Draft, &str) -> bool,
    pub check_name: fn(&str) -> Outcome,
    pub add: fn(&mut Draft, &str),
    pub remove: fn(&mut Draft, &str) -> Outcome,
    /// Grid Engine's words for an object to show that is not there, with `{}` for its name.
    pub missing: &'static str,
    /// The same for an empty list, between `no` and `defined`.
    pub none: &'static str,
}

pub fn all() -> [Class; 9] {
    [
        queue(),
        host::execution_host(),
        host_group(),
        small::environment(),
        small::project(),
        small::user_list(),
        small::quota_set(),
        configuration::global(),
        configuration::scheduler(),
    ]
}

/// By its name for `-mattr`.
pub fn of_kind(kind: &str) -> Outcome<Class> {
    let named = || all().into_iter().filter(|class| class.key.is_some());
    named().find(|class| class.kind == kind).ok_or_else(|| {
        let kinds: Vec<_> = named().map(|class| class.kind).collect();
        format!(
            "Modification of object {kind:?} not supported; use one of {}",
            kinds.join(" ")
        )
    })
}

impl Class {
    /// What most tables leave as it is.
    fn named(flag: &'static str, kind: &'static str, noun: &'static str) -> Self {
        Self {
            flag,
            kind,
            noun,
            key: Some("name"),
            width: 22,
            fields: Vec::new(),
            names: |_| Vec::new(),
            implied: |_, _| false,
            check_name: |name| check_name(name).map(drop),
            add: |_, _| {},
            remove: |_, name| Err(format!("{name:?} cannot be removed")),
            missing: "\"{}\" does not exist",
            none: noun,
        }
    }

    pub fn is_listed(&self, draft: &Draft, name: &str) -> bool {
        (self.names)(draft).iter().any(|known| known == name)
    }

    pub fn exists(&self, draft: &Draft, name: &str) -> bool {
        self.is_listed(draft, name) || (self.implied)(draft, name)
    }

    pub fn require(&self, draft: &Draft, name: &str) -> Outcome {
        match self.exists(draft, name) {
            true => Ok(()),
            false => Err(format!("denied: {} \"{name}\" does not exist", self.noun)),
        }
    }

    pub fn require_to_show(&self, draft: &Draft, name: &str) -> Outcome {
        (self.require(draft, name)).map_err(|_| self.missing.replace("{}", name))
    }

    pub fn field(&self, name: &str) -> Outcome<&Field> {
        let found = self.fields.iter().find(|field| field.name == name);
        found.ok_or_else(|| {
            let hint = match nearest(name, self.fields.iter().map(|field| field.name)) {
                Some(known) => format!("did you mean {known}?"),
                None => format!("`qconf -s{}` shows them", self.flag),
            };
            format!("{name:?} is not a setting of a {}; {hint}", self.noun)
        })
    }

    pub fn line(&self, key: &str, value: &str) -> String {
        format!("{key:0$} {value}\n", self.width - 1)
    }
}

fn keys<T>(map: &std::collections::BTreeMap<String, T>) -> Vec<String> {
    map.keys().cloned().collect()
}

fn removed<T>(_: Option<T>) -> Outcome {
    Ok(())
}
