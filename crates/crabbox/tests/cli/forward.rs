//! `--forward`. The box shares this machine's loopback, so the test plays the server there too.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::thread;

use crabbox_testbed::noise;

use crate::fixture::{MIB, Mode, paused_run, tests};

tests!([local, ssh]: connections_carry_every_byte_and_do_not_wait_for_each_other);

fn listen() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

fn echo_server() -> u16 {
    let (listener, port) = listen();
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            thread::spawn(move || io::copy(&mut &stream, &mut &stream));
        }
    });
    port
}

/// Sends the bytes, ends that direction, and returns all that comes back.
fn exchange(port: u16, bytes: &[u8]) -> Vec<u8> {
    let (stream, mut answer) = (TcpStream::connect(("127.0.0.1", port)).unwrap(), Vec::new());
    thread::scope(|threads| {
        threads.spawn(|| (&stream).write_all(bytes).and_then(|()| stream.shutdown(Shutdown::Write)));
        let _ = (&stream).read_to_end(&mut answer);
    });
    answer
}

fn connections_carry_every_byte_and_do_not_wait_for_each_other(mode: Mode) {
    let (bed, app) = mode.app();
    let [near, dead_near, dead_far] = [listen(), listen(), listen()].map(|(_, port)| port);
    let ports = [format!("--forward={near}:{}", echo_server()), format!("--forward={dead_near}:{dead_far}")];
    let running = paused_run(&app, &[&ports[0], &ports[1]], "", "");
    let mut unread = TcpStream::connect(("127.0.0.1", near)).unwrap();
    thread::spawn(move || unread.write_all(&vec![0; 64 * MIB]));
    let bytes = noise(1, 4 * MIB);
    assert!(exchange(near, &bytes) == bytes);
    assert_eq!(exchange(dead_near, b"anyone?"), b"");
    if mode.is_ssh() {
        bed.link().cut();
        running.await_output("reconnected");
        crabbox_testbed::wait_until("the port leads there again", || exchange(near, b"again") == b"again");
    }
    running.finish().succeeds();
    assert!(TcpStream::connect(("127.0.0.1", near)).is_err());
}

#[test]
fn a_local_command_gets_a_port_that_is_the_same_at_both_ends() {
    let ((_bed, app), port) = (Mode::Local.app(), listen().1);
    let running = paused_run(&app, &["--forward", &port.to_string()], "", "");
    TcpListener::bind(("127.0.0.1", port)).unwrap();
    running.finish().succeeds();
}

#[test]
fn a_port_that_is_taken_or_malformed_starts_nothing() {
    let ((_bed, app), (_taken, port)) = (Mode::Local.app(), listen());
    for ports in [&format!("{port}:80"), "0:80", "http"] {
        app.run(&["--forward", ports], "echo started").fails(2, &["port"]).prints("");
    }
}

#[test]
fn a_low_limit_on_open_files_does_not_bound_the_connections() {
    let ((_bed, app), near) = (Mode::Local.app(), listen().1);
    let run = format!("crabbox run --forward {near}:{} -- sh -c 'echo limit $(ulimit -Sn); cat'", echo_server());
    let running = app.spawn_sh(&format!("ulimit -Sn 128; {run}"));
    running.await_output("limit 128");
    let echoed = |_| {
        let mut stream = TcpStream::connect(("127.0.0.1", near)).unwrap();
        stream.set_read_timeout(Some(std::time::Duration::from_secs(60))).unwrap();
        stream.write_all(b"x").and_then(|()| stream.read_exact(&mut [0])).map(|()| stream).unwrap()
    };
    drop(Vec::from_iter((0..130).map(echoed)));
    running.finish().succeeds();
}
