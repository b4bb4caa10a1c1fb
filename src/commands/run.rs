//! `clusterctl run`

use std::path::Path;
use std::process::ExitCode;

/// Start a cluster, run a job script on it, bring the results back and terminate it
///
/// The job runs in the current folder; on EC2, in a copy of it. The exit status is the job's.
#[derive(clap::Args)]
pub struct Args {
    /// The template to start the cluster from
    #[arg(short = 'c', long, value_name = "TEMPLATE")]
    template: Option<String>,
    /// The job script, whose `#$` lines hold qsub's options, and its arguments
    #[arg(required = true, trailing_var_arg = true, value_names = ["SCRIPT", "ARGS"], num_args = 1..)]
    command: Vec<String>,
}

pub async fn run(args: Args, config: Option<&Path>) -> anyhow::Result<ExitCode> {
    let template = crate::config::load(config, args.template.as_deref())?;
    Ok(crate::run::once(template, args.command).await?.into())
}
