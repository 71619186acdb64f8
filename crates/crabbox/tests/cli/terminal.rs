//! A real pseudo-terminal at the client.

use crabbox_testbed::{Checkout, Fault, Role, Running, Signal, Terminal, wait_until};

use crate::fixture::{Mode, sleepers, tests};

tests!([local, ssh]:
    the_command_gets_colours_sizes_and_keys,
    ctrl_c_ends_the_command_unless_it_is_at_a_prompt,
    a_redirected_stream_stays_exact,
    the_terminal_is_restored_on_every_exit,
);
tests!([ssh, ssh_without_keeper]: sshs_prompts_reach_the_terminal);

fn run_in(terminal: &Terminal, app: &Checkout, script: &str) -> Running {
    terminal.spawn_sh(&app.with_env("SCRIPT", script), r#"exec crabbox run -- sh -c "$SCRIPT""#)
}

fn the_command_gets_colours_sizes_and_keys(mode: Mode) {
    let ((_bed, app), terminal) = (mode.app(), Terminal::default());
    let script = r#"[ -t 0 -a -t 1 -a -t 2 ] && ls -d --color=auto src; echo $TERM $(stty size) >/dev/tty
        while [ "$(stty size)" = "24 80" ]; do sleep 0.02; done
        stty raw -echo; echo $(stty size) resized; head -c 3 | od -An -tx1; stty sane; seq 20000; exit 9"#;
    let mut running = run_in(&terminal, &app, script);
    running.await_output("xterm 24 80\r\n");
    terminal.resize(50, 132);
    running.await_output("50 132 resized");
    running.send("q\x03\x1a");
    let screen = running.wait().exits(9).stdout;
    for text in ["\x1b[01;34msrc", " 71 03 1a", "\r\n19999\r\n20000\r\n"] {
        assert!(screen.contains(text), "{text:?} is not in {screen:.500}");
    }
}

fn ctrl_c_ends_the_command_unless_it_is_at_a_prompt(mode: Mode) {
    let ((bed, app), terminal) = (mode.app(), Terminal::default());
    let mut running = run_in(&terminal, &app, "(trap '' INT HUP; exec sleep 600) & echo ready; sleep 600");
    running.await_output("ready");
    wait_until("the command starts", || sleepers(&bed) == 2);
    running.send("\x03");
    running.wait().exits(130);
    assert_eq!(sleepers(&bed), 0);

    let mut shell = run_in(&terminal, &app, "PS1='prompt> ' exec bash --norc");
    for (prompts, keys) in [(1, "\x03"), (2, "\x03"), (3, "sleep 600\r")] {
        shell.await_repeats("prompt> ", prompts);
        shell.send(keys);
    }
    wait_until("the job starts", || sleepers(&bed) == 1);
    shell.send("\x03");
    shell.await_repeats("prompt> ", 4);
    shell.send("exit 9\r");
    shell.wait().exits(9);
}

fn a_redirected_stream_stays_exact(mode: Mode) {
    let ((_bed, app), terminal) = (mode.app(), Terminal::default());
    let script =
        "run() { crabbox run -q -- sh -c 'for n in 1 2; do [ -t $n ] && echo tty >&$n || echo pipe >&$n; done'; }
                  run >../out; run 2>../err";
    terminal.spawn_sh(&app, script).wait().succeeds().prints("pipe\r\ntty\r\n");
    assert_eq!(app.sh("cat ../out ../err"), "pipe\npipe\n");
}

fn the_terminal_is_restored_on_every_exit(mode: Mode) {
    let ((bed, app), terminal) = (mode.app(), Terminal::default());
    let (app, modes) = (app.with_env("CRABBOX_LINK_GRACE", "100ms"), terminal.modes());
    let endings = [("exit", 0), ("signal", 143), ("lost supervisor", 7), ("lost link", 7)];
    for (ending, code) in endings.into_iter().filter(|(ending, _)| mode.is_ssh() || *ending != "lost link") {
        let mut running = run_in(&terminal, &app, "echo ready; read line");
        running.await_output("ready");
        assert_ne!(terminal.modes(), modes);
        match ending {
            "exit" => running.send("\r"),
            "signal" => running.signal(Signal::TERM),
            "lost supervisor" => assert_ne!(bed.kill(Role::Supervisor), 0),
            _ => bed.link().fail(Fault::Outage),
        }
        running.wait().exits(code);
        assert_eq!(terminal.modes(), modes);
    }
}

fn sshs_prompts_reach_the_terminal(mode: Mode) {
    let ((bed, app), terminal) = (mode.app(), Terminal::default());
    bed.root().sh("ssh-keygen -qp -N sesame -f etc/client; : >etc/known_hosts");
    let (script, modes) = (r#"echo ready; read line; echo "got $line.""#, terminal.modes());
    let mut interrupted = run_in(&terminal, &app, script);
    interrupted.await_output("(yes/no");
    interrupted.send("yes\r");
    interrupted.await_output("passphrase");
    interrupted.send("\x03");
    interrupted.wait().exits(130);
    assert_eq!(terminal.modes(), modes);

    let mut running = run_in(&terminal, &app, script);
    running.await_output("passphrase");
    running.send("sesame\r");
    running.await_output("ready");
    bed.link().cut();
    running.await_repeats("passphrase", 2);
    running.send("sesame\r");
    running.await_output("reconnected");
    running.send("typed\r");
    running.await_output("got typed.");
    running.wait().succeeds().omits("sesame");
}
