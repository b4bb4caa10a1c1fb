//! The master's IAM role, which lets it launch, list and end this cluster's workers.

use aws_sdk_iam::types::Tag;
use serde_json::{Value, json};

use super::call::{call, tolerate};
use super::{Account, Blueprint, Identity, tags};
use crate::Result;

const POLICY_NAME: &str = "fleet";

/// What the calls in `instances.rs` need in order to manage workers.
fn policy(blueprint: &Blueprint, group: &str) -> Value {
    let Blueprint {
        identity, region, ..
    } = blueprint;
    let (partition, account) = (identity.partition(), identity.account());
    let arn = |resource: &str| format!("arn:{partition}:ec2:{region}:{account}:{resource}");
    let worker_tags = |scope: &str| {
        json!({ "StringEquals": {
            format!("{scope}/{}", tags::ID): identity.id,
            format!("{scope}/{}", tags::ROLE): "worker",
        }})
    };
    let made = ["instance/*", "volume/*", "network-interface/*"].map(arn);
    let spot_requests = arn("spot-instances-request/*");
    let mut used = vec![
        format!("arn:{partition}:ec2:{region}::image/{}", blueprint.image.id),
        format!("arn:{partition}:ec2:{region}::snapshot/*"),
        arn(&format!("subnet/{}", blueprint.network.subnet)),
        arn(&format!("security-group/{group}")),
        arn(&format!("key-pair/{}", identity.resource_name())),
    ];
    let mut statements = vec![
        json!({ "Action": "ec2:DescribeInstances", "Resource": "*",
                "Condition": { "StringEquals": { "aws:RequestedRegion": region } } }),
        json!({ "Action": "ec2:RunInstances", "Resource": made,
                "Condition": worker_tags("aws:RequestTag") }),
        // Not a call of its own: RunInstances needs it in order to tag what it makes.
        json!({ "Action": "ec2:CreateTags", "Resource": arn("*/*"),
                "Condition": { "StringEquals": { "ec2:CreateAction": "RunInstances" } } }),
        json!({ "Action": "ec2:TerminateInstances", "Resource": arn("instance/*"),
                "Condition": worker_tags("aws:ResourceTag") }),
    ];
    if blueprint.pools.values().any(|machine| machine.spot) {
        used.push(spot_requests);
        // Nor is this: an account's first spot launch makes the role that Spot itself runs under.
        statements.push(json!({
            "Action": "iam:CreateServiceLinkedRole",
            "Resource": format!("arn:{partition}:iam::{account}:role/aws-service-role/spot.amazonaws.com/*"),
            "Condition": { "StringEquals": { "iam:AWSServiceName": "spot.amazonaws.com" } },
        }));
    }
    statements.push(json!({ "Action": "ec2:RunInstances", "Resource": used }));
    for statement in &mut statements {
        statement["Effect"] = "Allow".into();
    }
    json!({ "Version": "2012-10-17", "Statement": statements })
}

impl Account {
    pub(super) async fn create_role(&self, blueprint: &Blueprint, group: &str) -> Result<()> {
        let name = &blueprint.identity.resource_name();
        let tags = blueprint.identity.tags().into_iter();
        let tags = tags.flat_map(|(key, value)| Tag::builder().key(key).value(value).build());
        let tags = Some(tags.collect::<Vec<_>>());
        let trust = json!({ "Version": "2012-10-17", "Statement": [{
            "Effect": "Allow",
            "Principal": { "Service": "ec2.amazonaws.com" },
            "Action": "sts:AssumeRole",
        }]});

        let request = (self.iam.create_role().role_name(name))
            .assume_role_policy_document(trust.to_string())
            .set_tags(tags.clone());
        let reply = call("iam:CreateRole", || request.clone().send()).await;
        tolerate(&["EntityAlreadyExists"], reply)?;

        let request = (self.iam.put_role_policy().role_name(name))
            .policy_name(POLICY_NAME)
            .policy_document(policy(blueprint, group).to_string());
        call("iam:PutRolePolicy", || request.clone().send()).await?;

        let request = self.iam.create_instance_profile();
        let request = request.instance_profile_name(name).set_tags(tags);
        let reply = call("iam:CreateInstanceProfile", || request.clone().send()).await;
        tolerate(&["EntityAlreadyExists"], reply)?;

        let request = self.iam.add_role_to_instance_profile();
        let request = request.instance_profile_name(name).role_name(name);
        let reply = call("iam:AddRoleToInstanceProfile", || request.clone().send()).await;
        // A profile holds one role, so a second try is over that limit.
        tolerate(&["LimitExceeded"], reply).map(drop)
    }

    pub(super) async fn delete_role(&self, identity: &Identity) -> Result<()> {
        let name = &identity.resource_name();
        let gone = &["NoSuchEntity"];

        let request = self.iam.remove_role_from_instance_profile();
        let request = request.instance_profile_name(name).role_name(name);
        let send = || request.clone().send();
        tolerate(gone, call("iam:RemoveRoleFromInstanceProfile", send).await)?;

        let request = self.iam.delete_instance_profile();
        let send = || request.clone().instance_profile_name(name).send();
        tolerate(gone, call("iam:DeleteInstanceProfile", send).await)?;

        let request = self.iam.delete_role_policy().role_name(name);
        let send = || request.clone().policy_name(POLICY_NAME).send();
        tolerate(gone, call("iam:DeleteRolePolicy", send).await)?;

        let send = || self.iam.delete_role().role_name(name).send();
        tolerate(gone, call("iam:DeleteRole", send).await).map(drop)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    /// The actions that a source file passes to `call`.
    fn calls_in(source: &str) -> BTreeSet<&str> {
        let product = source.split("#[cfg(test)]").next().unwrap();
        let arguments = product.split("call(").skip(1).map(str::trim_start);
        arguments
            .flat_map(|rest| rest.strip_prefix('"')?.split('"').next())
            .collect()
    }

    fn allowed(spot: bool) -> BTreeSet<String> {
        let machine = json!({ "instance_type": "c5.large", "disk_gib": 100, "spot": spot });
        let blueprint = json!({
            "identity": { "name": "lab", "id": "0", "owner": "arn:aws:iam::1:user/analyst" },
            "region": "us-east-1",
            "image": { "id": "ami-1", "architecture": "x86_64", "root_device": "", "root_gib": 8 },
            "network": { "vpc": "vpc-1", "subnet": "subnet-1", "zone": "", "addresses": "" },
            "master": machine,
            "pools": { "compute": machine },
        });
        let policy = policy(&serde_json::from_value(blueprint).unwrap(), "sg-1");
        let statements = policy["Statement"].as_array().unwrap().iter();
        statements
            .map(|each| each["Action"].as_str().unwrap().into())
            .collect()
    }

    #[test]
    fn the_role_allows_the_masters_calls_and_what_a_launch_implies() {
        let calls = calls_in(include_str!("instances.rs")).into_iter();
        let mut expected: BTreeSet<_> = calls.chain(["ec2:CreateTags"]).map(String::from).collect();
        assert_eq!(allowed(false), expected);
        expected.insert("iam:CreateServiceLinkedRole".into());
        assert_eq!(allowed(true), expected);
    }

    #[test]
    fn the_docs_list_every_call() {
        let docs = include_str!("../../../../docs/ec2.md");
        let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/src/ec2");
        let files = std::fs::read_dir(folder).unwrap().flatten();
        let sources: Vec<_> = files
            .flat_map(|file| std::fs::read_to_string(file.path()))
            .collect();
        let calls: Vec<_> = sources.iter().flat_map(|source| calls_in(source)).collect();
        assert!(calls.contains(&"iam:DeleteRole"));
        for action in calls {
            assert!(docs.contains(&format!("`{action}`")), "{action}");
        }
    }
}
