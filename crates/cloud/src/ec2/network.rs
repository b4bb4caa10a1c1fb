//! Where a cluster lives and who may reach it: subnet, security group and key pair.

use aws_sdk_ec2::primitives::Blob;
use aws_sdk_ec2::types::{IpPermission, IpRange, Ipv6Range, ResourceType, UserIdGroupPair};
use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use super::call::{call, tolerate};
use super::tags::filter;
use super::{Account, Blueprint, Identity};
use crate::{Error, ErrorKind, Result};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Network {
    pub vpc: String,
    pub subnet: String,
    pub zone: String,
    /// The subnet's addresses.
    pub addresses: String,
}

impl Account {
    /// The default subnets whose zones have all of `instance_types`. There is at least one.
    pub async fn networks(&self, instance_types: &[&str]) -> Result<Vec<Network>> {
        let request = self.ec2.describe_subnets();
        let request = request.filters(filter("default-for-az", "true"));
        let send = || async {
            let pages = request.clone().into_paginator();
            pages.items().send().try_collect().await
        };
        let subnets = call("ec2:DescribeSubnets", send).await?.into_iter();
        let mut networks: Vec<_> = subnets
            .filter_map(|subnet| {
                Some(Network {
                    vpc: subnet.vpc_id?,
                    subnet: subnet.subnet_id?,
                    zone: subnet.availability_zone?,
                    addresses: subnet.cidr_block?,
                })
            })
            .collect();
        let region = &self.region;
        if networks.is_empty() {
            return Err(Error::refused(
                format!("this account has no default VPC in {region}"),
                format!("make one with `aws ec2 create-default-vpc --region {region}`"),
            ));
        }
        for instance_type in instance_types {
            let zones = self.zones_offering(instance_type).await?;
            networks.retain(|network| zones.contains(&network.zone));
        }
        if networks.is_empty() {
            let types = instance_types.join(", ");
            return Err(Error::refused(
                format!("no zone of {region} has all of these instance types: {types}"),
                "choose another `instance_type` or `region`",
            ));
        }
        networks.sort_by(|a, b| a.zone.cmp(&b.zone));
        Ok(networks)
    }

    pub(super) async fn create_group(&self, blueprint: &Blueprint) -> Result<String> {
        let identity = &blueprint.identity;
        let request = (self.ec2.create_security_group())
            .group_name(identity.resource_name())
            .description(format!("Nodes of the cluster {}", identity.name))
            .vpc_id(&blueprint.network.vpc)
            .tag_specifications(identity.tag(ResourceType::SecurityGroup, &[]));
        let reply = call("ec2:CreateSecurityGroup", || request.clone().send()).await;
        match tolerate(&["InvalidGroup.Duplicate"], reply)?.and_then(|reply| reply.group_id) {
            Some(group) => Ok(group),
            None => self.group(identity).await,
        }
    }

    /// The id of a group that is known to have been made.
    async fn group(&self, identity: &Identity) -> Result<String> {
        let groups = self.groups(identity.filter()).await?;
        let id = groups.into_iter().find_map(|group| group.group_id);
        id.ok_or_else(|| Error {
            kind: ErrorKind::Transient,
            ..Error::refused(
                format!("AWS does not list the group {}", identity.resource_name()),
                "run the command again in a minute",
            )
        })
    }

    pub(super) async fn groups(
        &self,
        filter: aws_sdk_ec2::types::Filter,
    ) -> Result<Vec<aws_sdk_ec2::types::SecurityGroup>> {
        let request = self.ec2.describe_security_groups().filters(filter);
        let send = || async {
            let pages = request.clone().into_paginator();
            pages.items().send().try_collect().await
        };
        call("ec2:DescribeSecurityGroups", send).await
    }

    /// Admits SSH from `ssh_from`, and anything from the group's own members.
    pub(super) async fn open_group(&self, group: &str, ssh_from: &[IpNet]) -> Result<()> {
        let members = IpPermission::builder()
            .ip_protocol("-1")
            .user_id_group_pairs(UserIdGroupPair::builder().group_id(group).build());
        let ssh = ssh_from.iter().map(|source| {
            let rule = IpPermission::builder().ip_protocol("tcp");
            let rule = rule.from_port(22).to_port(22);
            let cidr = source.trunc().to_string();
            match source {
                IpNet::V4(_) => rule.ip_ranges(IpRange::builder().cidr_ip(cidr).build()),
                IpNet::V6(_) => rule.ipv6_ranges(Ipv6Range::builder().cidr_ipv6(cidr).build()),
            }
        });
        // One call for each, since one duplicate would fail all the rules of its call.
        for rule in ssh.chain([members]) {
            let request = self.ec2.authorize_security_group_ingress();
            let request = request.group_id(group).ip_permissions(rule.build());
            let send = || request.clone().send();
            let reply = call("ec2:AuthorizeSecurityGroupIngress", send).await;
            tolerate(&["InvalidPermission.Duplicate"], reply)?;
        }
        Ok(())
    }

    pub(super) async fn import_key(&self, identity: &Identity, public_key: &str) -> Result<()> {
        let request = (self.ec2.import_key_pair())
            .key_name(identity.resource_name())
            .public_key_material(Blob::new(public_key))
            .tag_specifications(identity.tag(ResourceType::KeyPair, &[]));
        let reply = call("ec2:ImportKeyPair", || request.clone().send()).await;
        tolerate(&["InvalidKeyPair.Duplicate"], reply).map(drop)
    }
}
