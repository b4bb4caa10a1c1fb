//! Who and what the site's groups, lists and filters take in.

use crate::{Automatic, PerHost, QuotaFilter, Site, User, pattern};

/// A host's name, and the groups that it is in.
pub struct HostNames<'a> {
    pub name: &'a str,
    pub groups: &'a [String],
}

impl HostNames<'_> {
    pub fn is(&self, host_or_group: &str) -> bool {
        self.name == host_or_group || self.groups.iter().any(|group| group == host_or_group)
    }

    pub fn matches(&self, pattern: &str) -> bool {
        if pattern.starts_with('@') {
            self.groups
                .iter()
                .any(|group| pattern::matches(pattern, group))
        } else {
            pattern::matches(&pattern.to_ascii_lowercase(), self.name)
        }
    }

    pub fn pick<'s, T>(&self, setting: &'s PerHost<T>) -> &'s T {
        let own = setting.overrides.iter().find(|(host, _)| host == self.name);
        let entry = own.or_else(|| setting.overrides.iter().find(|(group, _)| self.is(group)));
        entry.map_or(&setting.default, |(_, value)| value)
    }
}

impl Site {
    /// The groups that have a host, directly or through other groups, by name.
    pub fn groups_of(&self, host: &str, pool: Option<&str>) -> Vec<String> {
        let mut groups: Vec<String> = Vec::new();
        loop {
            let found = self.host_groups.iter().find(|(name, group)| {
                let automatic = match &group.automatic {
                    Some(Automatic::EveryNode) => true,
                    Some(Automatic::Pool(name)) => Some(name.as_str()) == pool,
                    None => false,
                };
                let automatic = automatic && !group.excluded.iter().any(|other| other == host);
                let listed = |member: &String| member == host || groups.contains(member);
                !groups.contains(name) && (automatic || group.listed.iter().any(listed))
            });
            let Some((name, _)) = found else { break };
            groups.push(name.clone());
        }
        groups.sort();
        groups
    }

    pub fn is_manager(&self, user: &User) -> bool {
        user.uid == 0 || self.managers.contains(&user.name)
    }

    pub fn is_operator(&self, user: &User) -> bool {
        self.is_manager(user) || self.operators.contains(&user.name)
    }

    pub fn lists_user(&self, list: &str, user: &User) -> bool {
        let members = self.user_lists.get(list).into_iter().flatten();
        members
            .into_iter()
            .any(|member| match member.strip_prefix('@') {
                Some(group) => group == user.group,
                None => *member == user.name,
            })
    }

    /// A user with no name stands for anyone, and is admitted.
    pub(crate) fn admits(&self, user: &User, allowed: &[String], denied: &[String]) -> bool {
        let on = |lists: &[String]| lists.iter().any(|list| self.lists_user(list, user));
        user.name.is_empty() || ((allowed.is_empty() || on(allowed)) && !on(denied))
    }
}

/// Whether something passes a quota rule's filter, given how it matches one pattern.
pub fn passes(filter: &Option<QuotaFilter>, matches: impl Fn(&str) -> bool) -> bool {
    filter.as_ref().is_none_or(|filter| {
        let any = |patterns: &[String]| patterns.iter().any(|pattern| matches(pattern));
        (filter.included.is_empty() || any(&filter.included)) && !any(&filter.excluded)
    })
}
