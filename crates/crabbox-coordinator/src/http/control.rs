//! The WebSocket that carries heartbeats one way and runs' events the other.

use std::collections::HashMap;
use std::time::Duration;

use axum::Extension;
use axum::extract::State;
use axum::extract::ws::rejection::WebSocketUpgradeRejection;
use axum::extract::ws::{CloseFrame, Message, WebSocket, WebSocketUpgrade, close_code};
use axum::response::Response;
use crabbox_api::{CONTROL_PROTOCOL, ClientFrame, EventQuery, EventsReply, ServerFrame};
use tokio::sync::mpsc;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{Instant, MissedTickBehavior, interval_at, timeout};

use crate::accounts::Credentials;
use crate::rules::Caller;
use crate::{App, Refusal, Result, page_size, text};

const LARGEST_FRAME: usize = 64 << 10;
const MOST_SUBSCRIPTIONS: usize = 256;
const MOST_SOCKETS: i64 = 10_000;
/// A reader that takes nothing for this long is dropped. It can come back, and go on from its last event.
const READER_PATIENCE: Duration = Duration::from_secs(60);
/// How often the token is checked again.
const RECHECK: Duration = Duration::from_secs(5);
/// A ping follows this many checks. It keeps proxies from hanging up, and finds peers that have vanished.
const CHECKS_FOR_EACH_PING: u64 = 6;

struct Session {
    app: App,
    caller: Caller,
    /// It holds one frame, so a subscription reads no further than its reader has.
    outbox: mpsc::Sender<ServerFrame>,
    /// Dropping this ends them.
    tasks: JoinSet<()>,
    subscriptions: HashMap<String, AbortHandle>,
}

pub async fn upgrade(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
    Extension(credentials): Extension<Credentials>,
    upgrade: Result<WebSocketUpgrade, WebSocketUpgradeRejection>,
) -> Result<Response> {
    let upgrade = upgrade.map_err(|_| Refusal::invalid("this route is a WebSocket"))?;
    if app.metrics.sockets.get() >= MOST_SOCKETS {
        return Err(Refusal::unavailable());
    }
    let small = upgrade.read_buffer_size(4096).write_buffer_size(0);
    Ok(small.max_message_size(LARGEST_FRAME).max_frame_size(LARGEST_FRAME).on_upgrade(async move |mut socket| {
        let _holds_up_shutdown = app.stop.subscribe();
        app.metrics.sockets.inc();
        if let Some((code, reason)) = converse(&app, caller, &credentials, &mut socket).await {
            let farewell = Message::Close(Some(CloseFrame { code, reason: reason.into() }));
            let _ = timeout(Duration::from_secs(1), socket.send(farewell)).await;
        }
        app.metrics.sockets.dec();
    }))
}

/// Returns why it is we who hang up, if it is.
async fn converse(
    app: &App,
    caller: Caller,
    credentials: &Credentials,
    socket: &mut WebSocket,
) -> Option<(u16, &'static str)> {
    let (outbox, mut pushed) = mpsc::channel(1);
    let mut session =
        Session { app: app.clone(), caller, outbox, tasks: JoinSet::new(), subscriptions: HashMap::new() };
    let (mut checks, mut checked) = (interval_at(Instant::now() + RECHECK, RECHECK), 0);
    checks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut next = Some(encode(ServerFrame::Hello { protocol: CONTROL_PROTOCOL, client_id: text::random_hex(16) }));
    let talk = async {
        loop {
            if let Some(message) = next.take() {
                timeout(READER_PATIENCE, socket.send(message)).await.ok()?.ok()?;
            }
            next = tokio::select! {
                frame = pushed.recv() => frame.map(encode),
                heard = socket.recv() => match heard? {
                    Ok(Message::Text(text)) => session.answer(text.as_bytes()).await.map(encode),
                    Ok(Message::Binary(_)) => Some(encode(error("invalid_message", "frames must be text"))),
                    Ok(_) => None,
                    Err(_) => return Some((close_code::PROTOCOL, "a frame is malformed, or has over 64 KiB")),
                },
                _ = checks.tick() => {
                    if app.identify(credentials).await.is_err_and(|refusal| !refusal.is_unavailable()) {
                        return Some((close_code::POLICY, "the token is no longer valid"));
                    }
                    checked += 1;
                    (checked % CHECKS_FOR_EACH_PING == 0).then(|| Message::Ping(Default::default()))
                }
            };
        }
    };
    tokio::select! {
        reason = talk => reason,
        () = app.stopping() => Some((close_code::AWAY, "the coordinator is stopping")),
    }
}

impl Session {
    async fn answer(&mut self, text: &[u8]) -> Option<ServerFrame> {
        let frame = crabbox_api::parse(text);
        if let (Err(refusal), false) = (self.app.charge(&self.caller), matches!(frame, Ok(ClientFrame::Ack { .. }))) {
            return Some(error(refusal.code, &refusal.message));
        }
        match frame {
            // The client keeps its own place, and names it when it subscribes again.
            Ok(ClientFrame::Ack { .. }) => None,
            Ok(ClientFrame::Ping) => Some(ServerFrame::Pong),
            Ok(ClientFrame::SubscribeRun { run_id, after, limit }) => {
                self.subscribe(run_id, EventQuery { after, limit: page_size(limit, 100) })
            }
            Ok(ClientFrame::Heartbeat { lease_id, heartbeat }) => {
                let touched = self.app.heartbeat(&self.caller, &lease_id, heartbeat).await;
                let (ok, expires_at) = (touched.is_ok(), touched.as_ref().ok().map(|lease| lease.expires_at));
                let error = touched.err().map(|refusal| refusal.code.into()).unwrap_or_default();
                Some(ServerFrame::Heartbeat { lease_id, ok, expires_at, error })
            }
            Ok(ClientFrame::Unknown) => {
                Some(error("unknown_type", "the types are subscribe_run, ack, heartbeat and ping"))
            }
            Err(cause) => {
                Some(error(if cause.is_data() { "invalid_message" } else { "invalid_json" }, &cause.to_string()))
            }
        }
    }

    fn subscribe(&mut self, run: String, query: EventQuery) -> Option<ServerFrame> {
        while self.tasks.try_join_next().is_some() {}
        self.subscriptions.remove(&run).inspect(AbortHandle::abort);
        self.subscriptions.retain(|_, task| !task.is_finished());
        if self.subscriptions.len() >= MOST_SUBSCRIPTIONS {
            return Some(error("invalid_message", &format!("one socket may follow {MOST_SUBSCRIPTIONS} runs")));
        }
        let task = follow(self.app.clone(), self.caller.clone(), run.clone(), query, self.outbox.clone());
        self.subscriptions.insert(run, self.tasks.spawn(task));
        None
    }
}

async fn follow(app: App, caller: Caller, run: String, mut query: EventQuery, outbox: mpsc::Sender<ServerFrame>) {
    let (mut watch, mut is_first) = (app.watch(&run), true);
    while let Ok(place) = outbox.reserve().await {
        let is_up_to_date = match app.page(&caller, &run, query.clone()).await {
            Ok((EventsReply { events, ended }, is_last)) if is_first || ended || !events.is_empty() => {
                (query.after, is_first) = (events.last().map_or(query.after, |last| last.event.seq), false);
                place.send(ServerFrame::RunEvents { run_id: run.clone(), events, next_seq: query.after, ended });
                if ended {
                    return;
                }
                is_last
            }
            Err(refusal) if !refusal.is_unavailable() => return place.send(error(refusal.code, &refusal.message)),
            _ => {
                drop(place);
                true
            }
        };
        if is_up_to_date {
            watch.changed().await;
        }
    }
}

fn error(code: &str, message: &str) -> ServerFrame {
    ServerFrame::Error { code: code.into(), message: text::clipped(message, 300).into() }
}

fn encode(frame: ServerFrame) -> Message {
    Message::text(serde_json::to_string(&frame).expect("frames serialize"))
}
