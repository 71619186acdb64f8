//! The records and messages that a coordinator and its clients share.
