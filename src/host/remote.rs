//! Turns an instance into a node, through root's SSH session. Every step is safe to repeat.

use std::net::IpAddr;
use std::path::Path;

use anyhow::{Context, Result};
use serde::Serialize;

use super::{binary, render, settings};
use crate::cluster::spec::{Layout, MASTER, SPEC_FILE, Spec};
use crate::error::{Advise, problem};
use crate::ssh::{KeyPair, Session};

/// Clear of the accounts that images come with, which begin at 1000.
const USER_ID: &str = "2000";

/// `templates/set-up.sh` and calls of its functions. It travels as input, so it may hold secrets.
struct Script(String);

impl Script {
    fn new() -> Self {
        Script(include_str!("../../templates/set-up.sh").into())
    }

    fn call<'a>(&mut self, words: impl IntoIterator<Item = &'a str>) -> Result<&mut Self> {
        // The shell is reading this script from its input, which a command must not consume.
        self.0 += &format!("{} </dev/null\n", shlex::try_join(words)?);
        Ok(self)
    }

    fn write(&mut self, path: impl AsRef<Path>, mode: &str, text: &str) -> Result<&mut Self> {
        self.call(["write_file", &path.as_ref().to_string_lossy(), mode, text])
    }

    async fn run(&self, session: &Session) -> Result<String> {
        let shell = session.spawn("cd / && exec bash -s").await?;
        shell.finish(self.0.as_bytes()).await
    }
}

/// The key in the user data can be read through EC2's API, and a whole batch shares it.
pub async fn replace_host_key(session: &Session, key: &KeyPair) -> Result<()> {
    let mut script = Script::new();
    script.call(["replace_host_key", &key.private, &key.public])?;
    let replaced = script.run(session).await;
    replaced.context("cannot replace the host key").map(drop)
}

pub struct Host<'a> {
    pub session: &'a Session,
    pub spec: &'a Spec,
    pub name: &'a str,
    pub address: IpAddr,
    pub master: IpAddr,
}

impl Host<'_> {
    /// Installs `source` as the node's `clusterctl`, once it has been seen to run there.
    pub async fn upload(&self, source: &Path) -> Result<()> {
        let layout = Layout::ec2();
        let (bin, target) = (layout.bin.display(), layout.binary());
        let target = target.display();
        let send = async {
            let file = tokio::fs::File::open(source).await?;
            let size = file.metadata().await?.len();
            let receive = format!(
                "umask 022 && mkdir -p {bin} && rm -f {target}.new && cat >{target}.new && \
                 test \"$(wc -c <{target}.new)\" = {size} && chmod 755 {target}.new"
            );
            let file = tokio::io::BufReader::with_capacity(1 << 20, file);
            self.session.spawn(receive).await?.finish(file).await
        };
        (send.await).with_context(|| format!("cannot upload {}", source.display()))?;

        let trial = format!("{target}.new --version && mv {target}.new {target}");
        let answer = self.session.spawn(trial).await?;
        let answer = answer.finish(tokio::io::empty()).await;
        let answer = answer
            .with_context(|| format!("{} cannot run on the image", source.display()))
            .advise(binary::HOW_TO_GET_ONE)?;
        let expected = concat!("clusterctl ", env!("CARGO_PKG_VERSION"));
        if answer.trim() != expected {
            let (source, answer) = (source.display(), answer.lines().next().unwrap_or_default());
            let cause = format!("{source} is not {expected}: it calls itself {answer:?}");
            return Err(problem(cause, binary::HOW_TO_GET_ONE));
        }
        Ok(())
    }

    /// Everything but the daemons' settings. Returns warnings for the user.
    pub async fn configure(&self, home_volume: Option<&str>) -> Result<Vec<String>> {
        let mut script = Script::new();
        let (address, master) = (self.address.to_string(), self.master.to_string());
        script.call(["name_host", self.name, &address, &master])?;
        self.add_units(&mut script)?;
        script.call(["guard_metadata"])?;
        if self.spec.shares_home() && self.name == MASTER {
            let volume = home_volume.context("EC2 attached no volume for /home")?;
            let clients = &self.spec.on_ec2()?.blueprint.network.addresses;
            script.call(["share_home", volume, clients])?;
        } else if self.spec.shares_home() {
            script.call(["mount_home", &master])?;
        }
        self.add_user(&mut script)?;
        let binary = Layout::ec2().binary();
        let binary = binary.to_string_lossy();
        let commands = gridengine::names().map(|name| name as &str);
        script.call(["link_commands", &binary].into_iter().chain(commands))?;
        script.write("/etc/profile.d/clusterctl.sh", "644", &render::profile()?)?;

        let output = script.run(self.session).await;
        let output = output
            .with_context(|| format!("cannot set up {}", self.name))
            .advise("check that the image meets the needs in docs/ec2.md")?;
        Ok(output.lines().map(Into::into).collect())
    }

    fn daemons(&self) -> &'static [&'static str] {
        match self.name {
            MASTER => &["master", "fleet", "node"],
            _ => &["node"],
        }
    }

    fn add_units(&self, script: &mut Script) -> Result<()> {
        let unit = |name: &str| format!("/etc/systemd/system/clusterctl-{name}.service");
        for daemon in self.daemons() {
            let text = render::daemon_unit(daemon, self.spec, self.name == MASTER)?;
            script.write(unit(daemon), "644", &text)?;
        }
        script.write(unit("firewall"), "644", &render::firewall_unit()?)?;
        let rules = include_str!("../../templates/firewall.sh");
        script
            .write(render::FIREWALL_SCRIPT, "644", rules)
            .map(drop)
    }

    fn add_user(&self, script: &mut Script) -> Result<()> {
        let (user, ec2) = (&self.spec.user, self.spec.on_ec2()?);
        let authorized = format!("{}\n{}\n", ec2.login_key, ec2.user_key.public);
        script.call([
            "add_user",
            user,
            USER_ID,
            &ec2.user_key.private,
            &authorized,
        ])?;
        if self.spec.template.ec2().is_some_and(|wanted| wanted.sudo) {
            script.call(["allow_sudo", user])?;
        }
        let between_nodes = include_str!("../../templates/ssh_config");
        script.write(
            "/etc/ssh/ssh_config.d/clusterctl.conf",
            "644",
            between_nodes,
        )?;
        Ok(())
    }

    pub async fn start_master(&self) -> Result<()> {
        self.start(Script::new(), SPEC_FILE, self.spec).await
    }

    pub async fn start_worker(&self, agent: &agent::Settings) -> Result<()> {
        let mut script = Script::new();
        let address = format!("{}:{}", self.master, settings::MASTER_PORT);
        script.write(&agent.master_address_file, "644", &address)?;
        self.start(script, settings::AGENT_FILE, agent).await
    }

    async fn start(&self, mut script: Script, file: &str, settings: &impl Serialize) -> Result<()> {
        let settings = &serde_json::to_string_pretty(settings)?;
        script.write(Layout::ec2().root.join(file), "600", settings)?;
        script.call(["start_daemons"].iter().chain(self.daemons()).copied())?;
        let started = script.run(self.session).await;
        started.context("cannot start the daemons").map(drop)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::PermissionsExt;
    use std::process::{Command, Output};

    use super::*;

    /// Runs the script in `folder`, where stand-ins take the place of the system's programs.
    fn run(script: &Script, folder: &Path, stand_ins: &[(&str, &str)]) -> Output {
        for (name, body) in stand_ins.iter().chain(&[("systemctl", ""), ("sleep", "")]) {
            fs::write(folder.join(name), format!("#!/bin/sh\n{body}\n")).unwrap();
            fs::set_permissions(folder.join(name), fs::Permissions::from_mode(0o755)).unwrap();
        }
        fs::write(folder.join("script"), &script.0).unwrap();
        let mut bash = Command::new("bash");
        bash.env("PATH", format!("{}:/usr/bin:/bin", folder.display()));
        bash.arg("script").current_dir(folder).output().unwrap()
    }

    #[test]
    fn packages_wait_for_the_lock_but_not_for_other_failures() {
        let folder = tempfile::tempdir().unwrap();
        let apt = r#"echo "$*" >> calls
            [ "$(wc -l < calls)" -gt 2 ] || { echo "E: Could not get lock /var/lib/x"; exit 100; }
            case $* in *absent) echo "E: Unable to locate package absent"; exit 100; esac"#;
        let mut script = Script::new();
        script.call(["need", "sh", "dash", "dash"]).unwrap();
        script
            .call(["need", "no-such-tool", "tool", "tool"])
            .unwrap();
        script
            .call(["need", "no-such-tool", "absent", "absent"])
            .unwrap();
        let output = run(&script, folder.path(), &[("apt-get", apt)]);

        let calls = fs::read_to_string(folder.path().join("calls")).unwrap();
        let last_words: Vec<_> = calls
            .lines()
            .flat_map(|call| call.rsplit(' ').next())
            .collect();
        assert_eq!(last_words, ["update", "update", "update", "tool", "absent"]);
        assert!(!output.status.success());
        assert_eq!(output.stderr, b"E: Unable to locate package absent\n");
    }

    #[test]
    fn a_files_text_stays_text() {
        let folder = tempfile::tempdir().unwrap();
        let text = "it's $(touch x) `id` \"é\" \\n %s !\n\n";
        let mut script = Script::new();
        script.write("a b/file", "600", text).unwrap();
        assert!(run(&script, folder.path(), &[]).status.success());
        assert_eq!(
            fs::read_to_string(folder.path().join("a b/file")).unwrap(),
            text
        );
    }
}
