//! Boxes from Hetzner and AWS.
