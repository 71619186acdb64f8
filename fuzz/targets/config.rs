//! Any config file is refused by name, or else all its values can be shown, and it can be edited and read again.
#![no_main]

use crabbox_config::{Config, edit, keys};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let file = tempfile::Builder::new().prefix("config").tempfile().unwrap();
    std::fs::write(&file, bytes).unwrap();
    match Config::of_file(file.path()) {
        Err(failure) => assert!(failure.message.contains(file.path().to_str().unwrap()), "{failure}"),
        Ok(config) => {
            config.describe().for_each(drop);
            config.describe_entries();
            if edit(file.path(), &[(&keys::SYNC_DELETE.spec, false.into())]).is_ok() {
                assert!(!Config::of_file(file.path()).unwrap().get(&keys::SYNC_DELETE));
            }
        }
    }
});
