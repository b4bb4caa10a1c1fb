//! What can be known of a cluster without its master.

use anyhow::Result;
use cloud::{Instance, Provider};

use super::spec::{Layout, Spec};
use super::{Name, ec2, find};

pub struct Outline {
    pub spec: Spec,
    pub is_built: bool,
    pub instances: Vec<Instance>,
}

pub async fn outline(name: &Name) -> Result<Outline> {
    let (store, record) = find::recorded(name)?;
    let instances = match &record.spec.ec2 {
        None => {
            Layout::local(&store.folder)
                .local_provider()
                .instances()
                .await?
        }
        Some(on) => {
            ec2::account(&record)
                .await?
                .instances(&on.blueprint.identity)
                .await?
        }
    };
    Ok(Outline {
        spec: record.spec,
        is_built: record.built,
        instances,
    })
}
