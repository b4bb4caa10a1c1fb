//! Checks of a running cluster against what docs/ec2.md says of its security.

use std::collections::BTreeSet;

use aws_sdk_ec2::types::InstanceAttributeName;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::rig::{Rig, tag};

/// `worker` is the name of one that is up.
pub fn check_cluster(rig: &Rig, worker: &str) {
    check_group(rig);
    check_instances(rig);
    check_user_data(rig, worker);
    for place in ["", &format!("ssh {worker}")] {
        rig.sh(&format!("{place} sudo -n true"))
            .fails_with(&["sudo"]);
        let readable =
            format!("{place} find /var/lib/clusterctl/ -type f -readable 2>/dev/null || true");
        let readable = rig.sh(&readable).ok();
        for secret in [
            "cluster.json",
            "node.json",
            "id_ed25519",
            "launches/",
            "master/",
        ] {
            assert!(!readable.contains(secret), "{readable}");
        }
    }
    let logs = rig
        .as_root("journalctl --no-pager; cat /var/log/cloud-init*.log")
        .ok();
    assert!(logs.contains("clusterctl") && !logs.contains("PRIVATE KEY"));
}

fn check_group(rig: &Rig) {
    let [group] = &rig.groups()[..] else {
        panic!("expected one group");
    };
    let mut rules = BTreeSet::new();
    for rule in group.ip_permissions() {
        let v4 = rule.ip_ranges().iter().flat_map(|range| range.cidr_ip());
        let v6 = rule
            .ipv6_ranges()
            .iter()
            .flat_map(|range| range.cidr_ipv6());
        let groups = rule
            .user_id_group_pairs()
            .iter()
            .flat_map(|pair| pair.group_id());
        let protocol = rule.ip_protocol().unwrap();
        let ports =
            (protocol != "-1").then(|| (rule.from_port().unwrap(), rule.to_port().unwrap()));
        rules.extend(
            v4.chain(v6)
                .chain(groups)
                .map(|source| (protocol, ports, source)),
        );
        assert_eq!(rule.prefix_list_ids(), []);
    }
    let ssh = ("tcp", Some((22, 22)), "0.0.0.0/0");
    assert_eq!(
        rules,
        BTreeSet::from([ssh, ("-1", None, group.group_id().unwrap())])
    );
}

fn check_instances(rig: &Rig) {
    let (instances, volumes, groups) = (rig.instances(), rig.volumes(), rig.groups());
    let id = tag(groups[0].tags(), "clusterctl:id").unwrap();
    let of_instances = instances.iter().map(|instance| instance.tags());
    for tags in of_instances.chain(volumes.iter().map(|volume| volume.tags())) {
        assert_eq!(tag(tags, "clusterctl:cluster"), Some("lab"));
        assert_eq!(tag(tags, "clusterctl:id"), Some(id));
        assert!(tag(tags, "clusterctl:owner").unwrap().starts_with("arn:"));
    }
    assert!(
        volumes
            .iter()
            .all(|v| (v.encrypted(), v.size()) == (Some(true), Some(100)))
    );
    for instance in &instances {
        let is_master = tag(instance.tags(), "clusterctl:role") == Some("master");
        assert_eq!(instance.iam_instance_profile().is_some(), is_master);
        let tokens = instance
            .metadata_options()
            .and_then(|options| options.http_tokens());
        assert_eq!(tokens.unwrap().as_str(), "required");
        assert_eq!(instance.security_groups().len(), 1);
    }
}

/// The only private key in user data is one that no host uses any more.
fn check_user_data(rig: &Rig, worker: &str) {
    let in_use = rig
        .sh(&format!("ssh-keyscan master {worker} 2>/dev/null"))
        .ok();
    let in_use: BTreeSet<_> = in_use
        .lines()
        .flat_map(|line| line.split(' ').nth(2))
        .collect();
    assert_eq!(in_use.len(), 2);
    for instance in rig.instances() {
        let request = rig
            .ec2
            .describe_instance_attribute()
            .set_instance_id(instance.instance_id);
        let reply = rig.aws(request.attribute(InstanceAttributeName::UserData).send());
        let text = BASE64_STANDARD
            .decode(reply.user_data.unwrap().value.unwrap())
            .unwrap();
        let text = String::from_utf8(text).unwrap();
        assert_eq!(text.matches("BEGIN").count(), 1);
        assert!(text.contains("ed25519_public") && in_use.iter().all(|key| !text.contains(key)));
    }
}

/// Reads the rule only. The image has no nftables, so this is the routing rule.
pub fn check_metadata_rule(rig: &Rig) {
    let rules = rig.as_root("ip rule list").ok();
    assert!(
        rules.contains("to 169.254.169.254 uidrange 1-4294967294 prohibit"),
        "{rules}"
    );
}

/// Call it after the master has launched and terminated workers.
pub fn check_role_against_calls(rig: &Rig) {
    let role = &rig
        .aws(rig.iam.list_roles().send())
        .roles
        .remove(0)
        .role_name;
    let attached = rig.aws(rig.iam.list_attached_role_policies().role_name(role).send());
    assert_eq!(attached.attached_policies(), []);
    let [name] = &rig
        .aws(rig.iam.list_role_policies().role_name(role).send())
        .policy_names[..]
    else {
        panic!("expected one policy");
    };
    let policy = rig.aws(
        rig.iam
            .get_role_policy()
            .role_name(role)
            .policy_name(name)
            .send(),
    );
    let policy = percent_encoding::percent_decode_str(&policy.policy_document).decode_utf8();
    let policy: Value = serde_json::from_str(&policy.unwrap()).unwrap();

    let master = rig.master();
    let id = tag(master.tags(), "clusterctl:id").unwrap();
    let mut allowed = BTreeSet::new();
    for statement in policy["Statement"].as_array().unwrap() {
        let action = statement["Action"].as_str().unwrap();
        let condition = &statement["Condition"]["StringEquals"];
        match action {
            // Allowed only as a part of RunInstances.
            "ec2:CreateTags" => assert_eq!(condition["ec2:CreateAction"], "RunInstances"),
            _ => drop(allowed.insert(action.to_owned())),
        }
        if statement["Resource"].to_string().contains(":instance/") {
            let tags = [
                "aws:RequestTag/clusterctl:id",
                "aws:ResourceTag/clusterctl:id",
            ];
            assert!(tags.iter().any(|tag| condition[tag] == id), "{statement}");
        }
        assert_eq!(
            statement["Resource"] == "*",
            action == "ec2:DescribeInstances"
        );
    }

    let calls = rig.calls().into_iter();
    let from_nodes: Vec<_> = calls.filter(|(from, _)| from.starts_with("172.")).collect();
    assert!(
        from_nodes
            .iter()
            .all(|(from, _)| Some(&**from) == master.private_ip_address())
    );
    assert_eq!(
        from_nodes
            .into_iter()
            .map(|(_, call)| call)
            .collect::<BTreeSet<_>>(),
        allowed
    );
}

/// Loads the rule that real images get into an empty network namespace, and only reads it.
#[test]
#[ignore = "needs the EC2 rig"]
fn with_nftables_the_metadata_rule_rejects_all_but_root() {
    let rules = concat!(env!("CARGO_MANIFEST_DIR"), "/templates/firewall.sh");
    let script = r#"bash "$0"; bash "$0"; nft list ruleset"#;
    let mut command = std::process::Command::new("unshare");
    let output = command
        .args(["--net", "sh", "-ec", script, rules])
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    let listed = String::from_utf8(output.stdout).unwrap();
    assert!(listed.contains("hook output"), "{listed}");
    let rule = "ip daddr 169.254.169.254 meta skuid != 0 reject";
    assert_eq!(listed.matches(rule).count(), 1, "{listed}");
}
