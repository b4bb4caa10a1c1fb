//! Managers, operators, and the users of a list.

use std::collections::BTreeSet;

use scheduler::Site;

use super::admin::{Admin, Draft, Outcome, Stream, name_list};
use super::codec::read_member;
use super::text::check_name;
use crate::Result;
use crate::listing::list;
use crate::session::Words;
use crate::values::items;

/// `-sm`, `-am`, `-dm`, `-so`, `-ao` and `-do`.
pub fn roles(admin: &mut Admin, option: &str, words: &mut Words) -> Result<()> {
    let role = if option.ends_with('m') {
        "manager"
    } else {
        "operator"
    };
    if option.starts_with("-s") {
        return admin.show(|draft| name_list(&*holders(&mut draft.site, role), role));
    }
    for user in list(words, option)? {
        admin.change(|draft| match option.starts_with("-a") {
            true => grant(draft, role, &user),
            false => revoke(draft, role, &user),
        })?;
    }
    Ok(())
}

fn holders<'a>(site: &'a mut Site, role: &str) -> &'a mut BTreeSet<String> {
    match role {
        "manager" => &mut site.managers,
        _ => &mut site.operators,
    }
}

fn grant(draft: &mut Draft, role: &str, user: &str) -> Outcome {
    if !holders(&mut draft.site, role).insert(check_name(user)?.to_owned()) {
        return Err(format!("{role} \"{user}\" already exists"));
    }
    draft.report(Stream::Err, "added", user, role);
    Ok(())
}

fn revoke(draft: &mut Draft, role: &str, user: &str) -> Outcome {
    if role == "manager" && user == "root" {
        return Err("may not remove user \"root\" from manager list".to_owned());
    }
    // The cluster user has no sudo by default, so nobody might be left to undo it.
    if role == "manager" && draft.author.split('@').next() == Some(user) {
        return Err("you cannot remove yourself as a manager; ask another one".to_owned());
    }
    if !holders(&mut draft.site, role).remove(user) {
        return Err(format!("denied: {role} \"{user}\" does not exist"));
    }
    draft.report(Stream::Err, "removed", user, role);
    Ok(())
}

/// `-au` and `-du`.
pub fn lists(admin: &mut Admin, option: &str, words: &mut Words) -> Result<()> {
    let users = words.value(option)?;
    for name in list(words, option)? {
        for user in items(users) {
            admin.change(|draft| match option {
                "-au" => enrol(draft, &name, user),
                _ => strike(draft, &name, user),
            })?;
        }
    }
    Ok(())
}

fn enrol(draft: &mut Draft, list: &str, user: &str) -> Outcome {
    let members = draft.site.user_lists.entry(check_name(list)?.to_owned());
    if !members.or_default().insert(read_member(user)?) {
        return Err(format!("\"{user}\" is already in access list \"{list}\""));
    }
    draft.say(
        Stream::Err,
        format!("added \"{user}\" to access list \"{list}\""),
    );
    Ok(())
}

fn strike(draft: &mut Draft, list: &str, user: &str) -> Outcome {
    let members = draft.site.user_lists.get_mut(list);
    let members = members.ok_or_else(|| format!("access list \"{list}\" doesn't exist"))?;
    if !members.remove(user) {
        return Err(format!("user \"{user}\" is not in access list \"{list}\""));
    }
    draft.say(
        Stream::Err,
        format!("deleted user \"{user}\" from access list \"{list}\""),
    );
    Ok(())
}
