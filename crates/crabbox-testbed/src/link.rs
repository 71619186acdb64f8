//! A TCP relay on loopback that can be distant, narrow, silent or broken.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

const CHUNK: usize = 64 * 1024;
/// Holds more than ssh's 2 MiB window even in small packets, so the queue never limits the rate.
const CHUNKS_IN_FLIGHT: usize = 2048;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Direction {
    /// From the client to the box.
    Up,
    Down,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// Open connections drop. New ones work.
    Cut,
    /// Open connections drop, and so do new ones until [`Link::restore`].
    Outage,
    /// Nothing is delivered, and nobody is told, until [`Link::restore`].
    Silence,
}

/// What the link has delivered since it was last asked.
#[derive(Clone, Copy, Debug, Default)]
pub struct Traffic {
    pub up: u64,
    pub down: u64,
    pub connections: u64,
    /// A request and its answer make one.
    pub direction_changes: u64,
    last: Option<Direction>,
}

pub struct Link {
    port: u16,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    one_way: Duration,
    bytes_per_second: Option<u64>,
    held: [bool; 2],
    refusing: bool,
    closed: bool,
    /// A fault, and the bytes that may still go up before it strikes.
    armed: Option<(Fault, usize)>,
    /// A connection is live only while this keeps the value it had when the connection was made.
    cuts: u64,
    sockets: Vec<TcpStream>,
    traffic: Traffic,
}

type Packet = (Instant, Vec<u8>);

impl Link {
    /// Starts relaying from a free loopback port to the loopback port `target`.
    pub fn to(target: u16) -> Self {
        Self::to_address((Ipv4Addr::LOCALHOST, target).into())
    }

    pub fn to_address(target: SocketAddr) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("bind the relay");
        let port = listener.local_addr().expect("the relay's address").port();
        let shared = Arc::<Shared>::default();
        let relay = shared.clone();
        thread::spawn(move || {
            for near in listener.incoming().flatten().take_while(|_| !relay.lock().closed) {
                // On failure `near` is dropped, which is how the client learns of it.
                let _ = relay.connect(near, target);
            }
        });
        Self { port, shared }
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn set_round_trip(&self, round_trip: Duration) {
        self.shared.update(|state| state.one_way = round_trip / 2);
    }

    /// Limits each direction of each connection.
    pub fn set_rate(&self, bytes_per_second: Option<u64>) {
        self.shared.update(|state| state.bytes_per_second = bytes_per_second);
    }

    pub fn cut(&self) {
        self.fail(Fault::Cut);
    }

    pub fn fail(&self, fault: Fault) {
        self.shared.update(|state| state.strike(fault));
    }

    /// Fails once `bytes` more have gone up.
    pub fn fail_after(&self, bytes: usize, fault: Fault) {
        self.shared.update(|state| state.armed = Some((fault, bytes)));
    }

    /// Whether the fault from [`Link::fail_after`] has yet to strike.
    pub fn is_armed(&self) -> bool {
        self.shared.lock().armed.is_some()
    }

    /// Delivers in one direction and holds back what travels in the other.
    pub fn only(&self, direction: Direction) {
        self.shared.update(|state| state.held = [Direction::Up, Direction::Down].map(|each| each != direction));
    }

    /// Ends every fault, and delivers what was held back.
    pub fn restore(&self) {
        self.shared.update(|state| (state.held, state.refusing, state.armed) = ([false; 2], false, None));
    }

    pub fn take_traffic(&self) -> Traffic {
        std::mem::take(&mut self.shared.lock().traffic)
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.shared.update(|state| state.closed = true);
        self.fail(Fault::Outage);
        // Wakes the listener so that its thread ends.
        let _ = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port));
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn update(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.lock());
        self.changed.notify_all();
    }

    fn connect(self: &Arc<Self>, near: TcpStream, target: SocketAddr) -> std::io::Result<()> {
        let mut state = self.lock();
        state.traffic.connections += 1;
        if state.refusing {
            return Ok(());
        }
        let far = TcpStream::connect(target)?;
        let (cuts, handshake) = (state.cuts, state.one_way * 2);
        for (source, sink, direction) in [(&near, &far, Direction::Up), (&far, &near, Direction::Down)] {
            sink.set_nodelay(true)?;
            let (source, sink) = (source.try_clone()?, sink.try_clone()?);
            let (sender, receiver) = mpsc::sync_channel(CHUNKS_IN_FLIGHT);
            let (reader, writer) = (self.clone(), self.clone());
            thread::spawn(move || {
                thread::sleep(handshake);
                reader.receive(source, &sender);
            });
            thread::spawn(move || writer.deliver(&receiver, sink, direction, cuts));
        }
        state.sockets.extend([near, far]);
        Ok(())
    }

    /// Stamps what `source` sends with the time at which it is due at the other end.
    fn receive(&self, mut source: TcpStream, in_flight: &SyncSender<Packet>) {
        let mut buffer = vec![0; CHUNK];
        while let Ok(len @ 1..) = source.read(&mut buffer) {
            let (one_way, rate) = {
                let state = self.lock();
                (state.one_way, state.bytes_per_second)
            };
            if let Some(rate) = rate {
                thread::sleep(Duration::from_secs_f64(len as f64 / rate as f64));
            }
            if in_flight.send((Instant::now() + one_way, buffer[..len].to_vec())).is_err() {
                return;
            }
        }
    }

    fn deliver(&self, in_flight: &Receiver<Packet>, mut sink: TcpStream, direction: Direction, cuts: u64) {
        for (due, bytes) in in_flight {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            let mut rest = &bytes[..];
            while !rest.is_empty() {
                let Some(len) = self.admit(rest.len(), direction, cuts) else { return };
                if sink.write_all(&rest[..len]).is_err() {
                    return;
                }
                rest = &rest[len..];
            }
        }
        if self.admit(0, direction, cuts).is_some() {
            let _ = sink.shutdown(Shutdown::Write);
        }
    }

    /// Waits until `direction` is open, and says how much of `len` may pass; `None` once the connection is cut.
    fn admit(&self, mut len: usize, direction: Direction, cuts: u64) -> Option<usize> {
        let is_held = |state: &mut State| state.cuts == cuts && state.held[direction as usize];
        let mut state = self.changed.wait_while(self.lock(), is_held).unwrap_or_else(PoisonError::into_inner);
        if state.cuts != cuts {
            return None;
        }
        if let (Direction::Up, Some((fault, left))) = (direction, state.armed) {
            len = len.min(left);
            state.armed = (left > 0).then_some((fault, left - len));
            if left == 0 {
                state.strike(fault);
                self.changed.notify_all();
            }
        }
        state.traffic.count(direction, len as u64);
        Some(len)
    }
}

impl State {
    fn strike(&mut self, fault: Fault) {
        if fault == Fault::Silence {
            self.held = [true; 2];
            return;
        }
        self.refusing |= fault == Fault::Outage;
        self.cuts += 1;
        for socket in self.sockets.drain(..) {
            let _ = socket.shutdown(Shutdown::Both);
        }
    }
}

impl Traffic {
    fn count(&mut self, direction: Direction, bytes: u64) {
        match direction {
            Direction::Up => self.up += bytes,
            Direction::Down => self.down += bytes,
        }
        if bytes > 0 && self.last.replace(direction).is_some_and(|last| last != direction) {
            self.direction_changes += 1;
        }
    }
}
