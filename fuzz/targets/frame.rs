//! Any bytes from the other end are a message or an error, and a message survives being sent on.
#![no_main]

use crabbox_wire::{Input, Output, Reply, Request, frame};

macro_rules! read_as {
    ($bytes:expr, $($message:ty),+) => {$(
        if let Ok(message) = frame::Reader::default().read::<$message>(&mut &$bytes[..]) {
            let sent = frame::encode(&message, frame::FAST);
            frame::Reader::default().read::<$message>(&mut &sent[..]).expect("it reads back");
        }
    )+};
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // The first byte is the format. The length is right, or little would get past the header.
    let framed = [&(bytes.len().saturating_sub(1) as u32).to_le_bytes(), bytes].concat();
    read_as!(framed, Request, Reply, Input, Output);
});
