//! Building and reading JSON whose shape a test is sure of.

use serde_json::Value;

/// An object with the members of `more` on top.
pub fn merged(mut object: Value, more: Value) -> Value {
    object.as_object_mut().expect("an object").extend(more.as_object().expect("an object").clone());
    object
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

/// One field of each item.
#[track_caller]
pub fn each(list: &Value, field: &str) -> Value {
    list.as_array().unwrap_or_else(|| panic!("{list} is no list")).iter().map(|item| item[field].clone()).collect()
}
