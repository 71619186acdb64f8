//! Boxes that are made for the shards.
