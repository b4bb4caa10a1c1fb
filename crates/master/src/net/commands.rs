//! A command's connection: one call at a time, until it closes or becomes a stream.

use std::io;
use std::sync::mpsc::Sender;

use protocol::{frame, socket};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::UnixListener;

use super::{Caller, Event, Responder, post, wait_out};

pub async fn accept(listener: UnixListener, events: Sender<Event>) {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => {
                let events = events.clone();
                tokio::spawn(async move {
                    let user = socket::caller(&stream)?;
                    serve(stream, Caller { user, node: None }, &events).await
                });
            }
            Err(error) => wait_out(error).await,
        }
    }
}

pub async fn serve(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    caller: Caller,
    events: &Sender<Event>,
) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    frame::greet(&mut stream).await?;
    loop {
        let message = frame::read(&mut stream, frame::REQUEST_LIMIT).await?;
        let (responder, reply) = Responder::new();
        post(
            events,
            Event::Call {
                caller: caller.clone(),
                message,
                responder,
            },
        )?;
        let reply = tokio::select! {
            biased;
            reply = reply => reply.map_err(io::Error::other)?,
            () = closed(&mut stream) => return Ok(()),
        };
        stream.write_all(&reply.frame).await?;
        stream.flush().await?;
        if let Some(mut node) = reply.stream {
            return tokio::io::copy_bidirectional(&mut stream, &mut node)
                .await
                .map(drop);
        }
    }
}

/// Ends when the command hangs up. Anything that it sends early stays in the buffer.
async fn closed(stream: &mut BufReader<impl AsyncRead + Unpin>) {
    if stream.fill_buf().await.is_ok_and(|early| !early.is_empty()) {
        std::future::pending::<()>().await;
    }
}
