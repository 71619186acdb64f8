//! The service's SQLite database: one statement a call, inside a transaction that ends with the tool.

use std::rc::Rc;

pub use crate::host::database::Value;
use crate::{Result, host};

/// The parameters of a statement: `params![id, "text", None::<i64>]`.
#[macro_export]
macro_rules! params {
    ($($value:expr),* $(,)?) => { &[$($crate::db::Value::from($value)),*] };
}

/// Runs a statement and returns how many rows it changed.
pub fn execute(sql: &str, params: &[Value]) -> Result<u64> {
    Ok(host::database::run(sql, params)?.changed)
}

/// Runs a statement and returns its rows.
pub fn query(sql: &str, params: &[Value]) -> Result<Vec<Row>> {
    let answer = host::database::run(sql, params)?;
    let columns: Rc<[String]> = answer.columns.into();
    Ok(answer.rows.into_iter().map(|values| Row { columns: columns.clone(), values }).collect())
}

#[derive(Debug)]
pub struct Row {
    columns: Rc<[String]>,
    values: Vec<Value>,
}

impl Row {
    pub fn get<T: FromValue>(&self, column: &str) -> Result<T> {
        let Some(index) = self.columns.iter().position(|name| name.eq_ignore_ascii_case(column)) else {
            return Err(format!("no column `{column}`; the row has: {}", self.columns.join(", ")).into());
        };
        let value = &self.values[index];
        T::from_value(value)
            .ok_or_else(|| format!("column `{column}` holds {value:?}, not a {}", std::any::type_name::<T>()).into())
    }
}

/// A type that a column can be read as.
pub trait FromValue: Sized {
    fn from_value(value: &Value) -> Option<Self>;
}

macro_rules! convert {
    ($type:ty, $variant:ident, $held:ident => $read:expr) => {
        impl From<$type> for Value {
            fn from(value: $type) -> Self {
                Self::$variant(value.into())
            }
        }

        impl FromValue for $type {
            fn from_value(value: &Value) -> Option<Self> {
                if let Value::$variant($held) = value { $read } else { None }
            }
        }
    };
}

convert!(i64, Integer, number => Some(*number));
convert!(i32, Integer, number => (*number).try_into().ok());
convert!(u32, Integer, number => (*number).try_into().ok());
convert!(bool, Integer, number => Some(*number != 0));
convert!(String, Text, text => Some(text.clone()));
convert!(Vec<u8>, Blob, bytes => Some(bytes.clone()));

impl From<f64> for Value {
    fn from(number: f64) -> Self {
        Self::Real(number)
    }
}

impl FromValue for f64 {
    fn from_value(value: &Value) -> Option<Self> {
        match *value {
            Value::Real(number) => Some(number),
            // SQLite stores a whole number as an integer in a NUMERIC column.
            Value::Integer(number) => Some(number as f64),
            _ => None,
        }
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<&String> for Value {
    fn from(text: &String) -> Self {
        text.as_str().into()
    }
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

impl FromValue for Value {
    fn from_value(value: &Value) -> Option<Self> {
        Some(value.clone())
    }
}

impl<T: FromValue> FromValue for Option<T> {
    fn from_value(value: &Value) -> Option<Self> {
        match value {
            Value::Null => Some(None),
            value => T::from_value(value).map(Some),
        }
    }
}
