//! Connections from nodes: an agent's own, a relayed command's, or one end of a stream.

use std::io;
use std::sync::mpsc::Sender;

use protocol::frame;
use protocol::node::{Hello, Join, PATIENCE, Purpose};
use protocol::tls::{Door, MasterStream};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::{Caller, Event, LinkId, commands, post, wait_out};

pub async fn accept(listener: TcpListener, door: Door, events: Sender<Event>) {
    for serial in 0.. {
        match listener.accept().await {
            Ok((socket, peer)) => {
                let (door, events) = (door.clone(), events.clone());
                tokio::spawn(async move {
                    if let Err(error) = serve(socket, serial, &door, &events).await {
                        tracing::warn!("dropped a connection from {peer}: {error}");
                    }
                });
            }
            Err(error) => wait_out(error).await,
        }
    }
}

/// Fails only for a peer that was not admitted. How a node's connection ends is its own news.
async fn serve(
    socket: TcpStream,
    serial: u64,
    door: &Door,
    events: &Sender<Event>,
) -> io::Result<()> {
    let (Hello { node, purpose }, stream) = timeout(PATIENCE, door.admit(socket)).await??;
    match purpose {
        Purpose::Join(join) => {
            let link = LinkId { node, serial };
            if let Err(error) = keep_link(link, join, stream, events).await {
                tracing::debug!(%node, "a node's connection ended: {error}");
            }
            post(events, Event::Closed { link })
        }
        Purpose::Relay(user) => {
            let _ = commands::serve(
                stream,
                Caller {
                    user,
                    node: Some(node),
                },
                events,
            )
            .await;
            Ok(())
        }
        Purpose::Stream(id) => post(
            events,
            Event::Stream {
                node,
                id,
                stream: Box::new(stream),
            },
        ),
    }
}

async fn keep_link(
    link: LinkId,
    join: Box<Join>,
    stream: MasterStream,
    events: &Sender<Event>,
) -> io::Result<()> {
    let (sender, mut frames) = mpsc::unbounded_channel::<Vec<u8>>();
    post(events, Event::Joined { link, join, sender })?;
    let (mut reader, mut writer) = tokio::io::split(stream);
    let reading = async {
        loop {
            let message =
                timeout(PATIENCE, frame::read(&mut reader, frame::REQUEST_LIMIT)).await??;
            post(events, Event::Heard { link, message })?;
        }
    };
    let writing = async {
        while let Some(bytes) = frames.recv().await {
            writer.write_all(&bytes).await?;
            writer.flush().await?;
        }
        writer.shutdown().await
    };
    tokio::select! {
        ended = reading => ended,
        ended = writing => ended,
    }
}
