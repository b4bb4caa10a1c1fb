//! The way to a cluster's scheduler: its Unix socket, directly or through SSH.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;
use protocol::client::{AsyncClient, Error};
use protocol::command::Call;
use protocol::fleet::{Fleet, News, UpdateNode, WatchFleet};
use scheduler::NodeId;
use tokio::io::{AsyncRead, AsyncWrite};

use crate::ssh::Session;

/// Long enough to ride out a restart of the scheduler.
const PATIENCE: Duration = Duration::from_secs(60);

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<S: AsyncRead + AsyncWrite + Send + Unpin> Stream for S {}

pub type Client = AsyncClient<Box<dyn Stream>>;

#[derive(Clone)]
pub enum Link {
    Direct(PathBuf),
    Ssh(Session),
}

impl Link {
    /// Connects, waiting for a scheduler that is starting.
    pub async fn client(&self) -> Result<Client> {
        let began = Instant::now();
        loop {
            match self.connect().await {
                Ok(client) => return Ok(client),
                Err(error) if self.is_hopeless(&error) || began.elapsed() > PATIENCE => {
                    return Err(Error::Unreachable(error).into());
                }
                Err(_) => pause_after(began.elapsed()).await,
            }
        }
    }

    /// Sends the call again if the scheduler restarts meanwhile, so it must be safe to repeat.
    pub async fn call<C: Call>(&self, call: C) -> Result<C::Reply> {
        loop {
            match self.client().await?.call(call.clone()).await {
                Err(Error::Unreachable(error)) if !self.is_hopeless(&error) => {
                    pause_after(Duration::from_secs(1)).await;
                }
                answer => return Ok(answer?),
            }
        }
    }

    pub async fn fleet(&self) -> Result<Fleet> {
        self.call(WatchFleet { seen: None }).await
    }

    /// Waits until the fleet differs from `known`.
    pub async fn fleet_after(&self, known: &Fleet) -> Result<Fleet> {
        let seen = Some(known.revision);
        self.call(WatchFleet { seen }).await
    }

    pub async fn report(&self, node: NodeId, news: News) -> Result<()> {
        self.call(UpdateNode { node, news }).await
    }

    async fn connect(&self) -> std::io::Result<Client> {
        let stream: Box<dyn Stream> = match self {
            Link::Direct(path) => {
                let stream = protocol::socket::connect(path)?;
                stream.set_nonblocking(true)?;
                Box::new(tokio::net::UnixStream::from_std(stream)?)
            }
            Link::Ssh(session) => {
                let stream = session.socket(protocol::socket::DEFAULT_PATH).await;
                Box::new(stream.map_err(std::io::Error::other)?)
            }
        };
        AsyncClient::over(stream).await
    }

    fn is_hopeless(&self, error: &std::io::Error) -> bool {
        matches!(
            error.kind(),
            ErrorKind::InvalidData | ErrorKind::PermissionDenied
        ) || match self {
            // Stopping a cluster removes the socket's folder.
            Link::Direct(path) => !path.parent().is_some_and(|folder| folder.exists()),
            Link::Ssh(session) => session.is_closed(),
        }
    }
}

async fn pause_after(waited: Duration) {
    tokio::time::sleep((waited / 8).clamp(Duration::from_millis(2), Duration::from_secs(1))).await;
}
