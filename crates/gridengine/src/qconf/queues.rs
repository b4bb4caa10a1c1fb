//! The options that know of queue instances: `-sq`, `-purge` and `-sobjl`.

use scheduler::{QueuePattern, pattern};

use super::admin::{Admin, Draft, Outcome, Stream};
use super::attributes::split_target;
use super::classes::{self, Class};
use super::field::{Field, Place, value_for};
use super::objects::{self, TEMPLATE};
use crate::Result;
use crate::listing::instances::{Instance, host_names, queues_named};
use crate::listing::{list, optional_list};
use crate::session::Words;
use crate::values::{format_queue, items, parse_queues};

pub fn show(admin: &mut Admin, words: &mut Words) -> Result<()> {
    let (class, typed) = (classes::queue(), optional_list(words));
    if typed.is_empty() {
        return admin.show(|draft| objects::template(draft, &class, TEMPLATE));
    }
    for wanted in parse_queues(&typed.join(","))? {
        admin.show(|draft| show_matching(draft, &class, &wanted))?;
    }
    Ok(())
}

fn show_matching(draft: &mut Draft, class: &Class, wanted: &QueuePattern) -> Outcome<String> {
    let mut texts = Vec::new();
    if wanted.host.is_none() {
        for name in Vec::from_iter(queues_named(&draft.site, wanted).cloned()) {
            texts.push(objects::show(draft, class, &name)?);
        }
    } else {
        let hosts = draft.hosts.clone();
        for instance in Instance::all(&hosts)
            .into_iter()
            .filter(|at| at.matches(wanted))
        {
            let (queue, host) = instance.key();
            let fields = class.fields.iter().filter(|field| field.per_host);
            let lines =
                fields.map(|field| class.line(field.name, &value_on(draft, field, instance)));
            let head = [class.line("qname", queue), class.line("hostname", host)];
            texts.push(head.into_iter().chain(lines).collect());
        }
    }
    if texts.is_empty() {
        let phrase = format_queue(wanted);
        return Err(format!(
            "No cluster queue or queue instance matches the phrase \"{phrase}\""
        ));
    }
    Ok(texts.join("\n"))
}

fn value_on(draft: &mut Draft, field: &Field, instance: Instance) -> String {
    if field.name == "slots" {
        return instance.queue.slots.to_string();
    }
    let setting = field.get(draft, &instance.queue.name);
    host_names(instance.host).pick(&setting).clone()
}

pub fn purge(admin: &mut Admin, words: &mut Words) -> Result<()> {
    let usage = "write -purge queue SETTING,... QUEUE@HOST";
    let class = classes::queue();
    if words.value("-purge")? != class.kind {
        return Err(format!("only queues have values for single hosts; {usage}").into());
    }
    let settings = words.value("-purge")?;
    for target in list(words, "-purge")? {
        let (object, host) = split_target(&class, &target)?;
        let host = host.ok_or_else(|| format!("{target:?} names no host; {usage}"))?;
        admin.change(|draft| purge_host(draft, &class, settings, object, &host))?;
    }
    Ok(())
}

fn purge_host(
    draft: &mut Draft,
    class: &Class,
    settings: &str,
    object: &str,
    host: &str,
) -> Outcome {
    class.require(draft, object)?;
    let fields = match settings {
        "*" => class.fields.iter().collect(),
        _ => items(settings)
            .map(|name| class.field(name))
            .collect::<Outcome<Vec<_>>>()?,
    };
    let (place, mut found) = (
        Place {
            object,
            host: Some(host),
        },
        false,
    );
    for field in fields {
        if value_for(&field.get(draft, object), place.host).is_some() {
            field.set(draft, place, None)?;
            found = true;
        } else if let Some(queue) = draft.site.queues.get_mut(object)
            && field.name == "hostlist"
            && settings != "*"
        {
            found |= queue.hosts.extract_if(.., |listed| listed == host).count() > 0;
        }
    }
    match found {
        true => draft.report(Stream::Out, "modified", object, class.noun),
        false => draft.say(
            Stream::Err,
            format!("Attribute name (\"{settings}\") and/or value (\"{host}\") not found"),
        ),
    }
    Ok(())
}

pub fn search(admin: &mut Admin, words: &mut Words) -> Result<()> {
    let kind = words.value("-sobjl")?;
    let of_queues = matches!(kind, "queue_instance" | "queue_domain");
    let class = classes::of_kind(if of_queues { "queue" } else { kind })?;
    let (field, wanted) = (class.field(words.value("-sobjl")?)?, words.value("-sobjl")?);
    admin.show(|draft| {
        let (hosts, mut found) = (draft.hosts.clone(), Vec::new());
        for instance in Instance::all(&hosts)
            .into_iter()
            .filter(|_| kind == "queue_instance")
        {
            found.push((instance.name(), value_on(draft, field, instance)));
        }
        for name in (class.names)(draft) {
            let setting = field.get(draft, &name);
            let groups = setting
                .overrides
                .into_iter()
                .filter(|(host, _)| host.starts_with('@'));
            match kind {
                "queue_instance" => {}
                "queue_domain" => {
                    found.extend(groups.map(|(group, text)| (format!("{name}@{group}"), text)))
                }
                _ => found.push((name, setting.default)),
            }
        }
        let matching = found.iter().filter(|(_, text)| pattern::glob(wanted, text));
        Ok(matching.map(|(name, _)| format!("{name}\n")).collect())
    })
}
