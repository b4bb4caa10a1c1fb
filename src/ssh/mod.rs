//! SSH sessions with verified host keys. Only this module knows russh.

mod keys;

use std::borrow::Cow;
use std::convert::Infallible;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use nix::sys::signal::Signal;
use russh::client::{self, Handle, Msg};
use russh::keys::PublicKeyOrCertificate;
use russh::keys::{Algorithm, PrivateKey, PrivateKeyWithHashAlg, PublicKey};
use russh::{ChannelMsg, ChannelReadHalf, ChannelStream, ChannelWriteHalf, Preferred, Sig};
use tokio::io::{AsyncWriteExt, DuplexStream, duplex};
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep, timeout, timeout_at};

pub use keys::KeyPair;

use crate::process::{Process, Signals, Status, status_for_signal};

const PORT: u16 = 22;
/// Short, because a host that is still booting drops packets and TCP's own retries slow down.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const LOGIN_TIMEOUT: Duration = Duration::from_secs(30);
const RETRY_PAUSE: Duration = Duration::from_millis(250);
const PIPE_CAPACITY: usize = 256 << 10;

/// Whom to log in to, and as whom.
pub struct Login<'a> {
    pub address: IpAddr,
    pub user: &'a str,
    pub key: &'a KeyPair,
    /// The host must prove that it has one of these.
    pub host_keys: &'a [&'a str],
}

#[derive(Clone)]
pub struct Session(Arc<Handle<Verifier>>);

struct Verifier(Vec<PublicKeyOrCertificate>);

impl client::Handler for Verifier {
    type Error = russh::Error;

    async fn check_server_key(
        &mut self,
        key: &PublicKeyOrCertificate,
    ) -> Result<bool, russh::Error> {
        Ok(self.0.contains(key))
    }
}

impl Login<'_> {
    pub async fn attempt(&self) -> Result<Session> {
        let connection = timeout(CONNECT_TIMEOUT, TcpStream::connect((self.address, PORT))).await;
        let stream = connection.map_err(|_| anyhow!("port {PORT} does not answer"))??;
        stream.set_nodelay(true)?;
        let session = timeout(LOGIN_TIMEOUT, self.log_in(stream)).await;
        session.map_err(|_| anyhow!("port {PORT} is open, but the login stalls"))?
    }

    /// Tries until `patience` has run out, and then reports the last failure.
    pub async fn keep_trying(&self, patience: Duration) -> Result<Session> {
        let deadline = Instant::now() + patience;
        let mut failure = anyhow!("port {PORT} does not answer");
        while let Ok(attempt) = timeout_at(deadline, self.attempt()).await {
            match attempt {
                Ok(session) => return Ok(session),
                Err(error) => failure = error,
            }
            if timeout_at(deadline, sleep(RETRY_PAUSE)).await.is_err() {
                break;
            }
        }
        let (address, patience) = (self.address, humantime::format_duration(patience));
        Err(failure.context(format!("no SSH login at {address} within {patience}")))
    }

    async fn log_in(&self, stream: TcpStream) -> Result<Session> {
        let mut config = client::Config::default();
        config.keepalive_interval = Some(Duration::from_secs(15));
        config.preferred = Preferred {
            key: Cow::Borrowed(&[Algorithm::Ed25519]),
            ..Preferred::default()
        };
        let trusted = self.host_keys.iter();
        let trusted = trusted.map(|key| Ok(PublicKey::from_openssh(key)?.into()));
        let verifier = Verifier(trusted.collect::<Result<_>>()?);
        let handle = client::connect_stream(Arc::new(config), stream, verifier).await;
        let mut handle = handle.map_err(|error| match error {
            russh::Error::UnknownKey => anyhow!("its host key is not the one that it was given"),
            other => other.into(),
        })?;
        let key = Arc::new(PrivateKey::from_openssh(&self.key.private)?);
        let key = PrivateKeyWithHashAlg::new(key, None);
        let outcome = handle.authenticate_publickey(self.user, key).await?;
        ensure!(outcome.success(), "it refuses the key for {}", self.user);
        Ok(Session(Arc::new(handle)))
    }
}

impl Session {
    pub fn is_closed(&self) -> bool {
        self.0.is_closed()
    }

    /// Hands `command` to the login's shell. It shows in the host's process list, so no secrets.
    pub async fn spawn(&self, command: impl Into<Vec<u8>>) -> Result<Process> {
        let channel = self.0.channel_open_session().await;
        let channel = channel.context("cannot open an SSH channel")?;
        channel.exec(false, command).await?;
        let (from_host, to_host) = channel.split();
        let (stdin, input) = duplex(PIPE_CAPACITY);
        let (stdout, output) = duplex(PIPE_CAPACITY);
        let (stderr, errors) = duplex(PIPE_CAPACITY);
        let session = self.clone();
        let status = Status::new(|signals| async move {
            let status = tokio::select! {
                status = receive(from_host, output, errors) => status,
                never = send(&to_host, input) => match never {},
                () = pass_signals(&to_host, signals) => Err(anyhow!("nobody waits for the command")),
            };
            // It fails only if the channel is closed already.
            let _ = to_host.close().await;
            drop(session);
            status
        });
        Ok(Process {
            stdin: Box::new(stdin),
            stdout: Box::new(stdout),
            stderr: Box::new(stderr),
            status,
        })
    }

    /// Connects to a Unix socket on the host, which sees the login's user as the caller.
    pub async fn socket(&self, path: &str) -> Result<ChannelStream<Msg>> {
        let channel = self.0.channel_open_direct_streamlocal(path).await?;
        Ok(channel.into_stream())
    }
}

/// Never returns: a command may end well without reading all its input, and [`receive`] tells.
async fn send(to_host: &ChannelWriteHalf<Msg>, input: DuplexStream) -> Infallible {
    if to_host.data(input).await.is_ok() {
        let _ = to_host.eof().await;
    }
    std::future::pending().await
}

async fn pass_signals(to_host: &ChannelWriteHalf<Msg>, mut signals: Signals) {
    loop {
        let signal = signals.recv().await;
        let name = signal.unwrap_or(Signal::SIGKILL).as_str();
        let name = Sig::Custom(name.trim_start_matches("SIG").into());
        if to_host.signal(name).await.is_err() {
            return std::future::pending().await;
        }
        if signal.is_none() {
            return;
        }
    }
}

async fn receive(
    mut from_host: ChannelReadHalf,
    mut output: DuplexStream,
    mut errors: DuplexStream,
) -> Result<u8> {
    let mut status = None;
    while let Some(message) = from_host.wait().await {
        match message {
            ChannelMsg::Data { data } if output.write_all(&data).await.is_err() => {
                return Ok(status_for_signal(Signal::SIGPIPE as i32));
            }
            ChannelMsg::ExtendedData { data, .. } => {
                // The caller may have no use for errors.
                let _ = errors.write_all(&data).await;
            }
            ChannelMsg::ExitStatus { exit_status } => status = Some(exit_status as u8),
            ChannelMsg::ExitSignal { signal_name, .. } => {
                let name = match signal_name {
                    Sig::Custom(name) => name,
                    known => format!("{known:?}"),
                };
                let signal = format!("SIG{name}").parse().unwrap_or(Signal::SIGKILL);
                status = Some(status_for_signal(signal as i32));
            }
            _ => {}
        }
    }
    status.context("the SSH connection was lost")
}
