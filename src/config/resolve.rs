//! Reads one flattened template: its keys, their defaults and the rules between them.

use std::path::Path;
use std::time::Duration;

use indexmap::IndexMap;
use ipnet::{IpNet, Ipv4Net};

use super::document::{Entry, Node, Problem, Value};
use super::section::{Section, boolean, items, one_of, scalar, whole};
use super::template::{Autoscale, Ec2, Machine, Pool, Provider, SharedHome, Template};
use super::{Size, hints, values};
use crate::plugins::Plugins;

const COMMON_KEYS: [&str; 5] = ["extends", "provider", "pools", "autoscale", "plugins"];
const EC2_KEYS: [&str; 11] = [
    "region",
    "image",
    "user",
    "sudo",
    "shared_home",
    "home",
    "master",
    "ssh_from",
    "node_binary",
    "boot_timeout",
    "setup_timeout",
];
const COMMON_POOL_KEYS: [&str; 7] = ["min", "max", "count", "slots", "memory", "scratch", "price"];
const EC2_POOL_KEYS: [&str; 3] = ["instance_type", "spot", "disk"];

const MAX_NODES: u32 = 10_000;
const MAX_SLOTS: u32 = 100_000;
const MAX_VOLUME: Size = Size::gib(64 << 10);
const DEFAULT_DISK: Size = Size::gib(100);
const DEFAULT_HOME: Size = Size::gib(100);
const EC2_IDLE_TIMEOUT: Duration = Duration::from_mins(5);
const LOCAL_IDLE_TIMEOUT: Duration = Duration::from_secs(10);

/// A template whose keys and values can each be read.
pub struct Draft {
    template: Template,
    conflicts: Vec<Problem>,
}

impl Draft {
    /// `folder` is where the config file is.
    pub fn read(name: &str, node: &Node, folder: &Path) -> Result<Self, Problem> {
        let known = [&COMMON_KEYS[..], &EC2_KEYS].concat();
        let keys = Section::new(node, &format!("template {}", hints::quote(name)), &known)?;
        let is_ec2 = keys.get("provider", one_of(&[("local", false), ("ec2", true)]))?;
        let mut reader = Reader {
            name,
            is_ec2: is_ec2.unwrap_or(false),
            conflicts: Vec::new(),
        };
        reader.only_on_ec2(keys, &EC2_KEYS);
        let ec2 = read_ec2(keys, folder)?;
        let plugins = Plugins::read(keys.entry("plugins"), folder)?;
        let mut pools = IndexMap::new();
        for entry in keys.named("pools")? {
            let mut pool = reader.pool(entry)?;
            pool.slots = pool.slots.or(plugins.slots_per_host());
            pools.insert(entry.key.clone(), pool);
        }
        let template = Template {
            name: name.to_owned(),
            provider: if reader.is_ec2 {
                Provider::Ec2(Box::new(ec2))
            } else {
                Provider::Local
            },
            autoscale: reader.autoscale(keys, pools.values().any(|pool| pool.min < pool.max))?,
            pools,
            plugins,
        };
        Ok(Self {
            template,
            conflicts: reader.conflicts,
        })
    }

    pub fn region(self) -> Option<String> {
        self.template.ec2()?.region.clone()
    }

    /// Only a template that is launched must be whole: others may exist just to be extended.
    pub fn finish(self) -> Result<Template, Problem> {
        self.conflicts
            .into_iter()
            .next()
            .map_or(Ok(self.template), Err)
    }
}

struct Reader<'a> {
    name: &'a str,
    is_ec2: bool,
    conflicts: Vec<Problem>,
}

impl Reader<'_> {
    fn only_on_ec2(&mut self, section: Section, keys: &[&str]) {
        let stated = keys.iter().find_map(|key| section.entry(key));
        if let Some(entry) = stated.filter(|_| !self.is_ec2) {
            let (key, name) = (&entry.key, self.name);
            self.conflicts.push(entry.problem(format!(
                "`{key}` means nothing on the `local` provider, which template `{name}` uses; \
                 set `provider: ec2`, or remove it (`{key}: null` drops an inherited key)"
            )));
        }
    }

    fn pool(&mut self, entry: &Entry) -> Result<Pool, Problem> {
        let place = format!("pool {}", hints::quote(&entry.key));
        let known = [&COMMON_POOL_KEYS[..], &EC2_POOL_KEYS].concat();
        if known.contains(&entry.key.as_str()) && matches!(entry.node.value, Value::Text(_)) {
            let key = &entry.key;
            return Err(entry.problem(format!("name the pool first: `compute: {{{key}: ...}}`")));
        }
        if !values::is_pool_name(&entry.key) {
            let fix = "use up to 63 letters, digits, `-`, `_` and `.`";
            return Err(entry.problem(format!("{place} has an unusable name; {fix}")));
        }
        let keys = Section::new(&entry.node, &place, &known)?;
        self.only_on_ec2(keys, &EC2_POOL_KEYS);
        let (min, max) = self.bounds(entry, keys, &place)?;
        let instance_type = keys.get("instance_type", values::instance_type)?;
        if self.is_ec2 && instance_type.is_none() {
            let message = format!("{place} needs an `instance_type`, such as c7i.4xlarge");
            self.conflicts.push(entry.problem(message));
        }
        let disk = read_disk(keys)?.unwrap_or(DEFAULT_DISK);
        let spot = keys.get("spot", boolean)?.unwrap_or(false);
        Ok(Pool {
            min,
            max,
            machine: instance_type.map(|instance_type| Machine {
                instance_type,
                disk,
                spot,
            }),
            slots: keys.get("slots", whole(1..=MAX_SLOTS))?,
            memory: keys.get("memory", values::size(Size(1 << 20)..=Size::gib(1 << 20)))?,
            scratch: keys.get("scratch", values::scratch(!self.is_ec2))?,
            price: keys.get("price", values::price)?,
        })
    }

    fn bounds(&mut self, pool: &Entry, keys: Section, place: &str) -> Result<(u32, u32), Problem> {
        let number = |key| keys.get(key, whole(0..=MAX_NODES));
        let (min, max) = (number("min")?, number("max")?);
        let bound = keys.entry("max").or(keys.entry("min"));
        if let Some(count) = number("count")? {
            let both =
                format!("{place} has `count`, which sets `min` and `max`; use one or the other");
            return bound.map_or(Ok((count, count)), |bound| Err(bound.problem(both)));
        }
        if self.is_ec2 && max.is_none() {
            let message = format!("{place} needs `max` or `count`, to limit what it can cost");
            self.conflicts.push(pool.problem(message));
        }
        let min = min.unwrap_or(0);
        let max = max.unwrap_or(min.max(1));
        if min > max {
            let message =
                format!("{place} has `min` {min} above `max` {max}; raise `max`, or lower `min`");
            self.conflicts.push(bound.unwrap_or(pool).problem(message));
        }
        Ok((min, max))
    }

    fn autoscale(&mut self, template: Section, has_room: bool) -> Result<Autoscale, Problem> {
        let default_timeout = if self.is_ec2 {
            EC2_IDLE_TIMEOUT
        } else {
            LOCAL_IDLE_TIMEOUT
        };
        let is_on = match template.entry("autoscale").map(|entry| &entry.node.value) {
            None => has_room,
            Some(Value::Text(_)) => template.get("autoscale", switch)? == Some(true),
            Some(_) => {
                let keys = template.section("autoscale", &["policy", "idle_timeout"])?;
                // A file shared with a version that has more policies still serves its other templates.
                self.conflicts.extend(keys.get("policy", policy).err());
                let timeout = keys.get("idle_timeout", values::duration(Duration::ZERO))?;
                return Ok(Autoscale::Idle {
                    idle_timeout: timeout.unwrap_or(default_timeout),
                });
            }
        };
        Ok(if is_on {
            Autoscale::Idle {
                idle_timeout: default_timeout,
            }
        } else {
            Autoscale::Off
        })
    }
}

fn switch(text: &str) -> Result<bool, String> {
    boolean(text).map_err(|_| "expected `false`, or a map such as `{policy: idle}`".to_owned())
}

fn policy(text: &str) -> Result<(), String> {
    let fix = "`idle` is the only policy there is: write `policy: idle`";
    if text.eq_ignore_ascii_case("idle") {
        Ok(())
    } else {
        Err(fix.to_owned())
    }
}

fn read_disk(keys: Section) -> Result<Option<Size>, Problem> {
    keys.get("disk", values::size(Size::gib(8)..=MAX_VOLUME))
}

fn read_ec2(keys: Section, folder: &Path) -> Result<Ec2, Problem> {
    let sharing = one_of(&[("nfs", SharedHome::Nfs), ("none", SharedHome::None)]);
    let shared_home = keys.get("shared_home", sharing)?.unwrap_or(SharedHome::Nfs);
    let home = keys.section("home", &["size"])?;
    let home_size = home.get("size", values::size(Size::gib(1)..=MAX_VOLUME))?;
    let master = keys.section("master", &["instance_type", "disk"])?;
    let instance_type = master.get("instance_type", values::instance_type)?;
    // With no volume of its own, /home is on the master's disk, which must then hold it.
    let home_on_disk = home_size.filter(|_| shared_home == SharedHome::None);
    let default_disk = Size(DEFAULT_DISK.0 + home_on_disk.map_or(0, |size| size.0));
    let deadline = |key| keys.get(key, values::duration(Duration::from_secs(1)));
    Ok(Ec2 {
        region: keys.get("region", values::region)?,
        image: keys
            .get("image", values::image)?
            .unwrap_or(Ec2::IMAGES[0].into()),
        user: keys.get("user", values::user)?.unwrap_or("sgeadmin".into()),
        sudo: keys.get("sudo", boolean)?.unwrap_or(false),
        shared_home,
        home_size: home_size.unwrap_or(DEFAULT_HOME),
        master: Machine {
            instance_type: instance_type.unwrap_or("m7i.large".into()),
            disk: read_disk(master)?.unwrap_or(default_disk),
            spot: false,
        },
        ssh_from: read_ssh_from(keys)?,
        node_binary: keys.get("node_binary", values::file_beside(folder))?,
        boot_timeout: deadline("boot_timeout")?.unwrap_or(Duration::from_mins(5)),
        setup_timeout: deadline("setup_timeout")?.unwrap_or(Duration::from_mins(30)),
    })
}

fn read_ssh_from(keys: Section) -> Result<Vec<IpNet>, Problem> {
    let Some(entry) = keys.entry("ssh_from") else {
        return Ok(vec![Ipv4Net::default().into()]);
    };
    let mut networks = Vec::new();
    for item in items(&entry.node) {
        networks.push(scalar(item, "ssh_from", values::network)?);
    }
    networks.sort();
    networks.dedup();
    if networks.is_empty() {
        return Err(entry.problem("an empty `ssh_from` would lock you out; list your address"));
    }
    Ok(networks)
}
