//! Passes commands that run on a worker to the master, with the kernel's word on who runs them.

use std::io;
use std::path::Path;
use std::time::Duration;

use protocol::node::Purpose;
use protocol::socket;
use tokio::net::{UnixListener, UnixStream};

use crate::connection::Master;

pub fn start(path: &Path, master: Master) -> io::Result<()> {
    let listener = socket::listen(path)?;
    listener.set_nonblocking(true)?;
    let listener = UnixListener::from_std(listener)?;
    tokio::spawn(async move {
        loop {
            match listener.accept().await {
                Ok((command, _)) => drop(tokio::spawn(pass_on(command, master.clone()))),
                Err(error) => {
                    tracing::warn!("cannot accept a command: {error}");
                    tokio::time::sleep(Duration::from_secs(1)).await;
                }
            }
        }
    });
    Ok(())
}

/// On a failure the command sees its connection close, and tries again as it would on the master.
async fn pass_on(mut command: UnixStream, master: Master) -> io::Result<()> {
    let caller = socket::caller(&command)?;
    let mut master = master.dial(Purpose::Relay(caller)).await?;
    tokio::io::copy_bidirectional(&mut command, &mut master).await?;
    Ok(())
}
