//! One setting of one kind of object, seen as text.

use std::rc::Rc;

use scheduler::{PerHost, Site};

use super::admin::{Draft, Outcome};
use super::codec::{Codec, Shape, or_none};
use super::text::{check_host, is_none, print_per_host, read_per_host};
use crate::values::{parse_flag, parse_time};

/// One value of one object: its default, or that for a host or group.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub object: &'a str,
    pub host: Option<&'a str>,
}

type Get = dyn Fn(&mut Draft, &str) -> PerHost<String>;
/// With no text, the host's own value is dropped.
type Set = dyn Fn(&mut Draft, Place, Option<&str>) -> Outcome;

#[derive(Clone)]
pub struct Field {
    pub name: &'static str,
    pub shape: Shape,
    pub per_host: bool,
    get: Rc<Get>,
    /// `None` for what a node reports. That is shown, and ignored when it is read back.
    set: Option<Rc<Set>>,
}

impl Field {
    pub fn new(
        name: &'static str,
        shape: Shape,
        get: impl Fn(&mut Draft, &str) -> PerHost<String> + 'static,
        set: impl Fn(&mut Draft, Place, Option<&str>) -> Outcome + 'static,
    ) -> Self {
        Self {
            name,
            shape,
            per_host: false,
            get: Rc::new(get),
            set: Some(Rc::new(set)),
        }
    }

    pub fn reported(name: &'static str, get: fn(&Draft, &str) -> String) -> Self {
        Self {
            name,
            shape: Shape::Names,
            per_host: false,
            get: Rc::new(move |draft, object| get(draft, object).into()),
            set: None,
        }
    }

    /// One that must stay `NONE`, since ignoring it would let in whom it should keep out.
    pub fn refused(name: &'static str, instead: &'static str) -> Self {
        let set = move |_: &mut Draft, _: Place, text: Option<&str>| match text.is_none_or(is_none)
        {
            true => Ok(()),
            false => Err(format!("only NONE is supported; {instead}")),
        };
        Self::new(name, Shape::Names, |_, _| String::from("NONE").into(), set)
    }

    pub fn per_host(self) -> Self {
        let per_host = true;
        Self { per_host, ..self }
    }

    /// Runs `check` on each value once it is set.
    pub fn checked(self, check: fn(&mut Draft, Place) -> Outcome) -> Self {
        let set = self.set.clone().map(|set| -> Rc<Set> {
            Rc::new(move |draft, place, text| {
                set(draft, place, text).and_then(|()| check(draft, place))
            })
        });
        Self { set, ..self }
    }

    pub fn is_reported(&self) -> bool {
        self.set.is_none()
    }

    pub fn get(&self, draft: &mut Draft, object: &str) -> PerHost<String> {
        (self.get)(draft, object)
    }

    pub fn set(&self, draft: &mut Draft, place: Place, text: Option<&str>) -> Outcome {
        let Some(set) = &self.set else {
            return Err(format!(
                "{} comes from the node, and cannot be set",
                self.name
            ));
        };
        if place.host.is_some() && !self.per_host {
            return Err(format!("{} cannot differ from host to host", self.name));
        }
        if let (Some(host), Some(_)) = (place.host, text) {
            check_host(&draft.site, host)?;
        }
        set(draft, place, text).map_err(|why| format!("{}: {why}", self.name))
    }

    pub fn read(&self, text: &str) -> Outcome<PerHost<String>> {
        match self.per_host {
            true => read_per_host(text),
            false => Ok(text.to_owned().into()),
        }
    }

    /// Replaces the whole setting. What reads as it is shown stays as it is stored.
    pub fn replace(&self, draft: &mut Draft, object: &str, text: &str) -> Outcome {
        let (old, new) = (self.get(draft, object), self.read(text)?);
        let place = |host| Place { object, host };
        if new.default != old.default && (!new.default.is_empty() || new.overrides.is_empty()) {
            self.set(draft, place(None), Some(&new.default))?;
        }
        if new.overrides != old.overrides {
            for (host, _) in &old.overrides {
                self.set(draft, place(Some(host)), None)?;
            }
            for (host, text) in &new.overrides {
                self.set(draft, place(Some(host)), Some(text))?;
            }
        }
        Ok(())
    }
}

pub fn value_for<'a, V>(setting: &'a PerHost<V>, host: Option<&str>) -> Option<&'a V> {
    let Some(host) = host else {
        return Some(&setting.default);
    };
    let entry = setting.overrides.iter().find(|(name, _)| name == host);
    entry.map(|(_, value)| value)
}

pub fn put<V>(setting: &mut PerHost<V>, host: Option<&str>, value: Option<V>) {
    let at = (setting.overrides.iter()).position(|(name, _)| Some(name.as_str()) == host);
    match (host, at, value) {
        (None, _, Some(value)) => setting.default = value,
        (_, Some(at), Some(value)) => setting.overrides[at].1 = value,
        (Some(host), None, Some(value)) => setting.overrides.push((host.to_owned(), value)),
        (_, Some(at), None) => drop(setting.overrides.remove(at)),
        (_, None, None) => {}
    }
}

pub fn map<V>(setting: &PerHost<V>, text: impl Fn(Option<&str>, &V) -> String) -> PerHost<String> {
    let overrides = setting.overrides.iter();
    PerHost {
        default: text(None, &setting.default),
        overrides: (overrides.map(|(host, value)| (host.clone(), text(Some(host), value))))
            .collect(),
    }
}

/// Makes the fields of the objects that `locate` finds, or adds if they are not there.
pub struct Fields<T> {
    pub kind: &'static str,
    pub locate: for<'a> fn(&'a mut Site, &str) -> &'a mut T,
}

impl<T: 'static> Fields<T> {
    pub fn plain<V: Clone + PartialEq + 'static>(
        &self,
        name: &'static str,
        codec: Codec<V>,
        lens: fn(&mut T) -> &mut V,
    ) -> Field {
        let get = move |object: &mut T| lens(object).clone().into();
        let set = move |object: &mut T, _: Option<&str>, value: Option<V>| {
            if let Some(value) = value {
                *lens(object) = value;
            }
        };
        self.typed(name, codec, get, set)
    }

    pub fn per_host<V: Clone + PartialEq + 'static>(
        &self,
        name: &'static str,
        codec: Codec<V>,
        lens: impl Fn(&mut T) -> &mut PerHost<V> + Copy + 'static,
    ) -> Field {
        let get = move |object: &mut T| lens(object).clone();
        let set = move |object: &mut T, host: Option<&str>, value| put(lens(object), host, value);
        self.typed(name, codec, get, set).per_host()
    }

    pub fn typed<V: PartialEq + 'static>(
        &self,
        name: &'static str,
        codec: Codec<V>,
        get: impl Fn(&mut T) -> PerHost<V> + 'static,
        set: impl Fn(&mut T, Option<&str>, Option<V>) + 'static,
    ) -> Field {
        let (kind, locate) = (self.kind, self.locate);
        let get = move |draft: &mut Draft, object: &str| {
            map(&get(locate(&mut draft.site, object)), |host, value| {
                let typed = draft
                    .site
                    .inert
                    .get(&key(kind, Place { object, host }, name));
                let typed = typed.filter(|text| (codec.read)(draft, text).as_ref() == Ok(value));
                typed
                    .cloned()
                    .unwrap_or_else(|| (codec.print)(draft, value))
            })
        };
        let set = move |draft: &mut Draft, place: Place, text: Option<&str>| {
            let value = text.map(|text| (codec.read)(draft, text)).transpose()?;
            let typed = text.map(|text| Shape::join(&codec.shape.items(&draft.site, text)));
            let usual = value.as_ref().map(|value| (codec.print)(draft, value));
            let spelling =
                typed.filter(|typed| codec.keeps_spelling && Some(typed) != usual.as_ref());
            keep(&mut draft.site, key(kind, place, name), spelling);
            set(locate(&mut draft.site, place.object), place.host, value);
            Ok(())
        };
        Field::new(name, codec.shape, get, set)
    }

    /// One that has no effect here. It is kept, and a change from `default` brings a warning.
    pub fn inert(&self, name: &'static str, default: &'static str, instead: &'static str) -> Field {
        let kind = self.kind;
        let whole = move |object: &str| key(kind, Place { object, host: None }, name);
        let get = move |draft: &mut Draft, object: &str| {
            let kept = draft.site.inert.get(&whole(object));
            let kept = kept.and_then(|text| read_per_host(text).ok());
            kept.unwrap_or_else(|| default.to_owned().into())
        };
        let set = move |draft: &mut Draft, place: Place, text: Option<&str>| {
            let text = text.map(|text| or_none(text.to_owned()));
            if let Some(text) = text.as_ref().filter(|text| !means_the_same(text, default)) {
                let separator = if instead.is_empty() { "" } else { "; " };
                draft.warn(format!(
                    "{name} {text} is kept, but has no effect{separator}{instead}"
                ));
            }
            let mut setting = get(draft, place.object);
            put(&mut setting, place.host, text);
            let kept = Some(print_per_host(&setting)).filter(|text| text != default);
            keep(&mut draft.site, whole(place.object), kept);
            Ok(())
        };
        let shape = match default {
            _ if name.ends_with("thresholds") => Shape::Pairs,
            "NONE" if name.ends_with("_list") => Shape::Names,
            _ => Shape::Single,
        };
        Field::new(name, shape, get, set)
    }
}

/// Drops the text that was kept for an object.
pub fn forget(site: &mut Site, kind: &str, object: &str) {
    let prefix = format!("{kind} {object} ");
    site.inert.retain(|key, _| !key.starts_with(&prefix));
}

fn key(kind: &str, place: Place, field: &str) -> String {
    format!(
        "{kind} {} {field} {}",
        place.object,
        place.host.unwrap_or("*")
    )
}

fn keep(site: &mut Site, key: String, text: Option<String>) {
    match text {
        Some(text) => site.inert.insert(key, text),
        None => site.inert.remove(&key),
    };
}

fn means_the_same(a: &str, b: &str) -> bool {
    a.eq_ignore_ascii_case(b)
        || a.parse::<f64>().is_ok_and(|a| Ok(a) == b.parse())
        || parse_time(a).is_ok_and(|a| Ok(a) == parse_time(b))
        || parse_flag(a).is_ok_and(|a| Ok(a) == parse_flag(b))
}
