//! `clusterctl put`

use std::path::PathBuf;
use std::process::ExitCode;

use crate::cluster::{Cluster, Name};
use crate::progress::say;
use crate::transfer::{self, Listing, Preface};

/// Copy files and folders to a cluster's master
#[derive(clap::Args)]
pub struct Args {
    /// The cluster
    name: Name,
    /// Files and folders on this computer. FOLDER/. means what is in the folder
    #[arg(required = true, value_name = "SOURCE")]
    sources: Vec<PathBuf>,
    /// A folder, or a new name for a lone source. A relative path starts where `exec` runs
    destination: PathBuf,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let listing = Listing::of(&args.sources)?;
    let contents = Preface::of(&listing);
    let cluster = Cluster::open(&args.name).await?;
    transfer::upload(&cluster, listing, &args.destination, None).await?;
    say(format!("Copied {contents} to {}", args.name));
    Ok(ExitCode::SUCCESS)
}
