//! The functions that depend on their arguments alone.

use github_actions_expressions::call::Function;

use super::{LARGEST, Value};

pub fn text(value: &Value) -> String {
    value.sema().to_string()
}

pub fn call(function: Function, arguments: &[Value]) -> Result<Value, String> {
    let folded = |value| text(value).to_uppercase();
    let value = match (function, arguments) {
        (Function::Contains, [Value::Array(items), item]) => {
            Value::Boolean(items.iter().any(|candidate| candidate.sema() == item.sema()))
        }
        (Function::Contains | Function::StartsWith | Function::EndsWith, [Value::Array(_) | Value::Object(_), _]) => {
            Value::Boolean(false)
        }
        (Function::Contains, [whole, part]) => Value::Boolean(folded(whole).contains(&folded(part))),
        (Function::StartsWith, [whole, part]) => Value::Boolean(folded(whole).starts_with(&folded(part))),
        (Function::EndsWith, [whole, part]) => Value::Boolean(folded(whole).ends_with(&folded(part))),
        (Function::Format, [template, values @ ..]) => Value::String(format(&text(template), values)?),
        (Function::Join, [Value::Array(items), separator @ ..]) => {
            let separator = separator.first().map_or(",".into(), text);
            bounded(separator.len().saturating_mul(items.len()))?;
            Value::String(Vec::from_iter(items.iter().map(text)).join(&separator))
        }
        (Function::Join, [single, ..]) => Value::String(text(single)),
        (Function::ToJSON, [value]) => {
            let mut json: serde_json::Value = value.clone().try_into().map_err(|()| "that has no JSON form")?;
            json.sort_all_objects();
            Value::String(format!("{json:#}"))
        }
        (Function::FromJSON, [json]) => {
            let parsed = serde_json::from_str::<serde_json::Value>(&text(json));
            let parsed = parsed.map_err(|error| format!("fromJSON was given no JSON: {error}"))?;
            Value::try_from(parsed).map_err(|()| "fromJSON was given a number out of range")?
        }
        (Function::Case, [cases @ .., otherwise]) => {
            let chosen = cases.chunks_exact(2).find(|case| case[0].as_boolean());
            chosen.map_or(otherwise, |case| &case[1]).clone()
        }
        _ => return Err(format!("{function:?} lacks an argument")),
    };
    if let Value::String(made) = &value {
        bounded(made.len())?;
    }
    Ok(value)
}

fn format(template: &str, values: &[Value]) -> Result<String, String> {
    let (mut made, mut rest) = (String::new(), template);
    while let Some(at) = rest.find(['{', '}']) {
        made.push_str(&rest[..at]);
        rest = &rest[at..];
        if rest.starts_with("{{") || rest.starts_with("}}") {
            made.push_str(&rest[..1]);
            rest = &rest[2..];
            continue;
        }
        let slot = rest.strip_prefix('{').and_then(|inside| inside.split_once('}'));
        let filled = slot.and_then(|(number, after)| Some((values.get(number.parse::<usize>().ok()?)?, after)));
        let (value, after) = filled.ok_or("a brace in format's text must be doubled, or name one of its values")?;
        made.push_str(&text(value));
        bounded(made.len())?;
        rest = after;
    }
    Ok(made + rest)
}

fn bounded(length: usize) -> Result<(), String> {
    if length > LARGEST { Err("the result grows past 1 MiB".into()) } else { Ok(()) }
}
