//! TCP connections carried through a run's pipe. Both ends use this, each with its own way to send.

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Ipv6Addr, Shutdown, SocketAddr, TcpStream};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex};
use std::thread;

use crabbox_tree::sys;
use crabbox_wire::Packet;

const CHUNK: usize = 64 << 10;
/// This many chunks may be on their way, so a connection that nobody reads holds up no other.
const WINDOW: usize = 16;
/// More connections than this are refused, which also ends a port that leads back to itself.
const MOST: usize = 400;

type Outlet = Arc<dyn Fn(u32, Packet) + Send + Sync>;

/// Dropping it closes every connection.
pub struct Tunnels {
    send: Outlet,
    open: Arc<Mutex<HashMap<u32, End>>>,
}

struct End {
    data: Sender<Vec<u8>>,
    credit: Sender<()>,
}

impl Tunnels {
    pub fn new(send: impl Fn(u32, Packet) + Send + Sync + 'static) -> Self {
        Self { send: Arc::new(send), open: Arc::default() }
    }

    /// Joins a local connection to a port at the other end.
    pub fn offer(&self, id: u32, stream: TcpStream, port: u16) {
        let send = self.send.clone();
        self.start(id, move || {
            send(id, Packet::Open(port));
            Ok(stream)
        });
    }

    pub fn receive(&self, id: u32, packet: Packet) {
        match packet {
            Packet::Open(port) => {
                // Development servers listen on either loopback address.
                let loopback =
                    [SocketAddr::from((Ipv4Addr::LOCALHOST, port)), SocketAddr::from((Ipv6Addr::LOCALHOST, port))];
                self.start(id, move || TcpStream::connect(&loopback[..]));
            }
            Packet::Data(bytes) => drop(sys::locked(&self.open).get(&id).map(|end| end.data.send(bytes))),
            Packet::Credit => drop(sys::locked(&self.open).get(&id).map(|end| end.credit.send(()))),
            Packet::Reset => drop(sys::locked(&self.open).remove(&id)),
        }
    }

    fn start(&self, id: u32, connect: impl FnOnce() -> io::Result<TcpStream> + Send + 'static) {
        let ((data, chunks), (credit, credits)) = (mpsc::channel(), mpsc::channel());
        if sys::locked(&self.open).len() >= MOST {
            return (self.send)(id, Packet::Reset);
        }
        // Not sooner, or the command would inherit the higher limit.
        sys::allow_many_files();
        sys::locked(&self.open).insert(id, End { data, credit });
        let (send, open) = (self.send.clone(), self.open.clone());
        thread::spawn(move || {
            let send = |packet| send(id, packet);
            let carried = connect().and_then(|stream| {
                stream.set_nodelay(true)?;
                thread::scope(|threads| {
                    let (stream, send) = (&stream, &send);
                    threads.spawn(move || outbound(stream, &credits, send).inspect_err(|_| send(Packet::Reset)));
                    inbound(stream, &chunks, send).inspect_err(|_| {
                        sys::locked(&open).remove(&id);
                        let _ = stream.shutdown(Shutdown::Both);
                    })
                })
            });
            if carried.is_err() {
                send(Packet::Reset);
            }
            sys::locked(&open).remove(&id);
        });
    }
}

impl Drop for Tunnels {
    fn drop(&mut self) {
        sys::locked(&self.open).clear();
    }
}

fn outbound(mut stream: &TcpStream, credits: &Receiver<()>, send: impl Fn(Packet)) -> io::Result<()> {
    let mut buffer = vec![0; CHUNK];
    for sent in 0.. {
        if sent >= WINDOW {
            credits.recv().map_err(io::Error::other)?;
        }
        let read = stream.read(&mut buffer)?;
        send(Packet::Data(buffer[..read].to_vec()));
        if read == 0 {
            break;
        }
    }
    Ok(())
}

fn inbound(mut stream: &TcpStream, chunks: &Receiver<Vec<u8>>, send: impl Fn(Packet)) -> io::Result<()> {
    loop {
        match chunks.recv().map_err(io::Error::other)? {
            chunk if chunk.is_empty() => return stream.shutdown(Shutdown::Write),
            chunk => stream.write_all(&chunk).map(|()| send(Packet::Credit))?,
        }
    }
}
