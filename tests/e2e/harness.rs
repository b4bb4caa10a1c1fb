//! A user with an empty home folder, and the clusters that they start.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::io::{Read, Write};
use std::net::TcpListener;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;

/// Only a hang should reach this, however loaded the machine is.
pub const PATIENCE: Duration = Duration::from_secs(180);

/// Dropping it terminates every cluster that was started in it.
pub struct Sandbox {
    /// `$HOME`, and the working directory of every command.
    pub home: PathBuf,
    /// `$CLUSTERCTL_HOME`.
    pub state: PathBuf,
    /// All that commands get. AWS settings lead to a socket of this test's own.
    pub environment: BTreeMap<String, OsString>,
    pub binary: PathBuf,
    /// How long a command, or [`Sandbox::until`], may take.
    pub patience: Duration,
    _endpoint: TcpListener,
    _root: TempDir,
}

/// What a command did.
#[derive(Debug)]
pub struct Outcome {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    /// Returns the standard output of a command that must have succeeded.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, Some(0), "\n{}{}", self.stdout, self.stderr);
        self.stdout
    }

    /// Asserts that the command failed, without a panic, and said each of `words` on stderr.
    #[track_caller]
    pub fn fails_with(self, words: &[&str]) -> Self {
        assert!(!matches!(self.code, None | Some(0 | 101)), "{self:#?}");
        self.says(words)
    }

    /// Asserts that each of `words` is on standard error.
    #[track_caller]
    pub fn says(self, words: &[&str]) -> Self {
        for word in words {
            assert!(
                self.stderr.contains(word),
                "no {word:?} in:\n{}",
                self.stderr
            );
        }
        self
    }
}

impl Sandbox {
    /// With no config file.
    pub fn new() -> Self {
        let root = tempfile::Builder::new()
            .prefix("clusterctl-")
            .tempdir()
            .unwrap();
        let folder = root.path().canonicalize().unwrap();
        let home = folder.join("home");
        // Awkward on purpose: it has spaces and an accent, and is too long for a socket's address.
        let state = folder.join(format!("état of {}", "clusterctl ".repeat(9).trim()));
        fs::create_dir(&home).unwrap();
        let endpoint = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", endpoint.local_addr().unwrap());
        let environment = [
            ("HOME", home.clone().into()),
            ("CLUSTERCTL_HOME", state.clone().into()),
            ("PATH", std::env::var_os("PATH").unwrap()),
            ("AWS_EC2_METADATA_DISABLED", "true".into()),
            ("AWS_ACCESS_KEY_ID", "test".into()),
            ("AWS_SECRET_ACCESS_KEY", "test".into()),
            ("AWS_ENDPOINT_URL", url.into()),
        ];
        Sandbox {
            home,
            state,
            environment: environment.map(|(name, value)| (name.into(), value)).into(),
            binary: env!("CARGO_BIN_EXE_clusterctl").into(),
            patience: PATIENCE,
            _endpoint: endpoint,
            _root: root,
        }
    }

    /// With a config file whose only template has these lines, such as `provider: local`.
    pub fn with_template(lines: &str) -> Self {
        let sandbox = Sandbox::new();
        sandbox.set_template(lines);
        sandbox
    }

    /// With a running local cluster named `lab`, which has one pool, such as `{count: 2, slots: 4}`.
    pub fn with_pool(pool: &str) -> Self {
        let sandbox =
            Sandbox::with_template(&format!("provider: local\npools:\n  compute: {pool}"));
        sandbox.run(&["start", "lab"]).ok();
        sandbox
    }

    pub fn set_template(&self, lines: &str) {
        let body: String = lines.lines().map(|line| format!("    {line}\n")).collect();
        let config = format!("clusters:\n  test:\n{body}");
        self.write(".config/clusterctl/config.yaml", &config);
    }

    /// Writes a file under the home folder.
    pub fn write(&self, path: &str, text: &str) -> PathBuf {
        let path = self.home.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        path
    }

    /// Reads a file under the home folder. One that is missing reads as empty.
    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.home.join(path)).unwrap_or_default()
    }

    /// `clusterctl` with these arguments and piped streams, not yet started.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(&self.binary);
        command.args(arguments).current_dir(&self.home);
        command.env_clear().envs(&self.environment);
        command.stdin(Stdio::piped());
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// Runs `clusterctl` with these arguments.
    #[track_caller]
    pub fn run(&self, arguments: &[&str]) -> Outcome {
        self.finish(self.command(arguments).spawn().unwrap(), b"")
    }

    /// Runs a shell script on the master of `lab`.
    #[track_caller]
    pub fn sh(&self, script: &str) -> Outcome {
        self.run(&["exec", "lab", "--", "sh", "-ec", script])
    }

    /// Feeds a started command its input, and waits for it and for the end of its output.
    #[track_caller]
    pub fn finish(&self, mut child: Child, input: &[u8]) -> Outcome {
        let (stdin, input) = (child.stdin.take(), input.to_vec());
        std::thread::spawn(move || stdin.map(|mut stdin| stdin.write_all(&input)));
        let (stdout, stderr) = (drain(child.stdout.take()), drain(child.stderr.take()));
        let deadline = Instant::now() + self.patience;
        while child.try_wait().unwrap().is_none() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(5));
        }
        child.kill().unwrap();
        let code = child.wait().unwrap().code();
        self.until("the command's pipes to close", || {
            stdout.is_finished() && stderr.is_finished()
        });
        Outcome {
            code,
            stdout: stdout.join().unwrap(),
            stderr: stderr.join().unwrap(),
        }
    }

    #[track_caller]
    pub fn until(&self, what: &str, mut is_so: impl FnMut() -> bool) {
        let began = Instant::now();
        while !is_so() {
            assert!(began.elapsed() < self.patience, "waited in vain for {what}");
            let pause = began.elapsed() / 10;
            std::thread::sleep(pause.clamp(Duration::from_millis(2), Duration::from_secs(1)));
        }
    }

    /// The execution hosts of `lab`, as `qhost` lists them.
    #[track_caller]
    pub fn hosts(&self) -> Vec<String> {
        let listing = self.sh("qhost").ok();
        let names = listing
            .lines()
            .skip(2)
            .flat_map(|line| line.split_whitespace().next());
        names
            .filter(|&name| name != "global")
            .map(Into::into)
            .collect()
    }

    /// The live processes of this sandbox's local clusters, tasks included, with their command lines.
    pub fn processes(&self) -> Vec<(i32, String)> {
        let mark = self.state.as_os_str().as_bytes();
        let entries = fs::read_dir("/proc").unwrap().flatten();
        let described = entries.filter_map(|entry| {
            let id = entry.file_name().to_str()?.parse().ok()?;
            let environment = fs::read(entry.path().join("environ")).ok()?;
            let words = fs::read(entry.path().join("cmdline")).ok()?;
            let ours = environment.windows(mark.len()).any(|part| part == mark);
            ours.then(|| (id, String::from_utf8_lossy(&words).replace('\0', " ")))
        });
        described.collect()
    }

    /// The ids of those of [`Sandbox::processes`] whose command line holds `words`.
    pub fn process_ids(&self, words: &str) -> Vec<i32> {
        let processes = self.processes().into_iter();
        let matching = processes.filter(|(_, command)| command.contains(words));
        matching.map(|(id, _)| id).collect()
    }

    /// Sends SIGKILL to those of [`Sandbox::processes`] whose command line holds `words`.
    #[track_caller]
    pub fn kill(&self, words: &str) {
        let ids = self.process_ids(words);
        assert!(!ids.is_empty(), "no {words:?} in {:#?}", self.processes());
        for &id in &ids {
            // It may have died with one that was killed before it.
            let _ = kill(Pid::from_raw(id), Signal::SIGKILL);
        }
        self.until("the processes to die", || {
            !self.process_ids(words).iter().any(|id| ids.contains(id))
        });
    }

    pub fn cluster_folder(&self, name: &str) -> PathBuf {
        self.state.join("clusters").join(name)
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        for cluster in fs::read_dir(self.state.join("clusters"))
            .into_iter()
            .flatten()
            .flatten()
        {
            if std::thread::panicking() {
                print_logs(&cluster.path());
            }
            let mut terminate = self.command(&["terminate", "--yes"]);
            // A failure here must not hide the test's own.
            let _ = terminate.arg(cluster.file_name()).output();
        }
    }
}

fn drain(pipe: Option<impl Read + Send + 'static>) -> std::thread::JoinHandle<String> {
    std::thread::spawn(move || {
        let mut bytes = Vec::new();
        if let Some(mut pipe) = pipe {
            pipe.read_to_end(&mut bytes).unwrap();
        }
        String::from_utf8_lossy(&bytes).into_owned()
    })
}

fn print_logs(folder: &Path) {
    let files = walkdir::WalkDir::new(folder).into_iter().flatten();
    for file in files.filter(|file| file.path().extension().is_some_and(|end| end == "log")) {
        let text = fs::read_to_string(file.path()).unwrap_or_default();
        let lines: Vec<_> = text.lines().collect();
        let name = file.path().strip_prefix(folder).unwrap_or(file.path());
        eprintln!("--- {}", name.display());
        eprintln!("{}", lines[lines.len().saturating_sub(20)..].join("\n"));
    }
}
