//! Connections to the master, and the loops that carry frames on any connection.

use std::io;
use std::path::PathBuf;

use protocol::frame;
use protocol::node::{PATIENCE, Purpose};
use protocol::tls::{Dialler, NodeStream};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::mpsc::UnboundedReceiver;

use crate::Settings;

#[derive(Clone)]
pub struct Master {
    dialler: Dialler,
    address_file: PathBuf,
}

impl Master {
    pub fn new(settings: &Settings) -> io::Result<Self> {
        Ok(Self {
            dialler: Dialler::new(&settings.credentials)?,
            address_file: settings.master_address_file.clone(),
        })
    }

    pub async fn dial(&self, purpose: Purpose) -> io::Result<NodeStream> {
        let address = std::fs::read_to_string(&self.address_file)?;
        tokio::time::timeout(PATIENCE, self.dialler.dial(address.trim(), purpose)).await?
    }
}

/// Sends what is put in `outgoing` and hands on what arrives, until the other side has no more.
pub async fn converse<In: DeserializeOwned, Out: Serialize>(
    stream: impl AsyncRead + AsyncWrite,
    mut outgoing: UnboundedReceiver<Out>,
    mut receive: impl FnMut(In),
) -> io::Error {
    let (reader, mut writer) = tokio::io::split(stream);
    let reading = async {
        let mut reader = BufReader::new(reader);
        loop {
            match frame::read(&mut reader, frame::REPLY_LIMIT).await {
                Ok(message) => receive(message),
                Err(error) => return error,
            }
        }
    };
    let writing = async {
        let mut batch = Vec::new();
        while outgoing.recv_many(&mut batch, 256).await > 0 {
            let mut bytes = Vec::new();
            for message in batch.drain(..) {
                frame::encode(&message, &mut bytes)?;
            }
            writer.write_all(&bytes).await?;
            writer.flush().await?;
        }
        io::Result::Ok(())
    };
    // A failed write does not end the reading, as the other side's last words may still be there.
    tokio::pin!(reading);
    tokio::select! {
        error = &mut reading => error,
        _ = writing => reading.await,
    }
}

/// Takes a connection that was made without the runtime.
pub fn adopt(stream: std::os::unix::net::UnixStream) -> io::Result<tokio::net::UnixStream> {
    stream.set_nonblocking(true)?;
    tokio::net::UnixStream::from_std(stream)
}
