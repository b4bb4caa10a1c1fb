//! Lists of hosts: administrative and submit hosts, and the members of a group.

use std::collections::BTreeSet;

use super::admin::{Admin, Draft, name_list};
use super::classes::{group_members, host_group};
use super::text::could_join;
use crate::Result;
use crate::listing::{join, list};
use crate::session::Words;

const MASTER: &str = "master";

/// Every node is an administrative and a submit host, and nothing else can be.
pub fn roles(admin: &mut Admin, option: &str, words: &mut Words) -> Result<()> {
    if matches!(option, "-ah" | "-as") {
        let role = if option == "-ah" {
            "adminhost"
        } else {
            "submithost"
        };
        for host in list(words, option)? {
            match could_join(&host) {
                true => admin
                    .session
                    .warn(format!("{role} \"{host}\" already exists")),
                false => admin.fail(format!(
                    "{host:?} is not a node of this cluster; from there, use `clusterctl exec`"
                )),
            }
        }
        return Ok(());
    }
    admin.show(|draft| {
        let nodes = draft.host_names().into_iter().filter(|_| option != "-sss");
        name_list(
            BTreeSet::from_iter(nodes.chain([MASTER.to_owned()])),
            "host",
        )
    })
}

pub fn group(admin: &mut Admin, option: &str, words: &mut Words) -> Result<()> {
    let name = words.value(option)?;
    admin.show(|draft| {
        host_group().require_to_show(draft, name)?;
        let mut tree = vec![(0, name.to_owned())];
        descend(draft, name, 1, &mut tree);
        if option == "-shgrp_tree" {
            let lines = tree
                .iter()
                .map(|(depth, name)| format!("{}{name}\n", "   ".repeat(*depth)));
            return Ok(lines.collect());
        }
        let hosts = tree
            .iter()
            .map(|(_, name)| name)
            .filter(|name| !name.starts_with('@'));
        Ok(join(BTreeSet::from_iter(hosts), " ") + "\n")
    })
}

/// Ends, because the scheduler refuses a group that contains itself.
fn descend(draft: &Draft, group: &str, depth: usize, tree: &mut Vec<(usize, String)>) {
    for member in group_members(draft, group) {
        tree.push((depth, member.clone()));
        descend(draft, &member, depth + 1, tree);
    }
}
