//! The frames of the WebSocket at `/v1/control`.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{Heartbeat, RunEvent};

pub const CONTROL_PROTOCOL: u32 = 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum ClientFrame {
    SubscribeRun {
        #[serde(rename = "runID")]
        run_id: String,
        #[serde(default)]
        after: u64,
        /// Events in one frame. Zero means 100.
        #[serde(default)]
        limit: usize,
    },
    Ack {
        #[serde(rename = "runID")]
        run_id: String,
        seq: u64,
    },
    Heartbeat {
        #[serde(rename = "leaseID")]
        lease_id: String,
        #[serde(flatten)]
        heartbeat: Heartbeat,
    },
    Ping,
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum ServerFrame {
    Hello {
        protocol: u32,
        #[serde(rename = "clientID")]
        client_id: String,
    },
    RunEvents {
        #[serde(rename = "runID")]
        run_id: String,
        events: Vec<RunEvent>,
        /// The last `seq` sent.
        next_seq: u64,
        /// The run has ended, and this is its last frame.
        #[serde(default, skip_serializing_if = "crate::is_default")]
        ended: bool,
    },
    Heartbeat {
        #[serde(rename = "leaseID")]
        lease_id: String,
        ok: bool,
        #[serde(default, skip_serializing_if = "crate::is_default")]
        expires_at: Option<Timestamp>,
        #[serde(default, skip_serializing_if = "crate::is_default")]
        error: String,
    },
    Pong,
    Error {
        code: String,
        #[serde(default)]
        message: String,
    },
    #[serde(other)]
    Unknown,
}
