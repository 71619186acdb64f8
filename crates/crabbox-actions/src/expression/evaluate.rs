//! Operators, and the paths into contexts.

use github_actions_expressions::call::Function;
use github_actions_expressions::op::{BinExpr, BinOp};
use github_actions_expressions::{Expr, SpannedExpr};

use super::{Evaluated, Problem, Scope, Value, functions};

/// The contexts that steps or the box add to.
const GROWING: [&str; 5] = ["env", "inputs", "job", "runner", "steps"];

impl Scope<'_> {
    pub fn evaluate(&mut self, expression: &Expr) -> Evaluated<Value> {
        match expression {
            Expr::BinExpr(BinExpr { lhs, op, rhs }) => self.operate(lhs, op, rhs),
            Expr::UnExpr { expr, .. } => Ok(Value::Boolean(!self.evaluate(expr)?.as_boolean())),
            Expr::Call(call) => self.call(call.func, &call.args),
            Expr::Context(context) => self.follow(&context.parts),
            Expr::Identifier(name) => {
                let unknown = || Problem::Invalid(format!("there is no context {:?}", name.as_str()));
                self.contexts.get(&name.as_str().to_lowercase()).cloned().ok_or_else(unknown)
            }
            literal => literal.consteval().ok_or_else(|| Problem::Invalid("expected a value".into())),
        }
    }

    fn operate(&mut self, left: &Expr, operator: &BinOp, right: &Expr) -> Evaluated<Value> {
        let left = self.evaluate(left)?;
        if matches!((operator, left.as_boolean()), (BinOp::And, false) | (BinOp::Or, true)) {
            return Ok(left);
        }
        let right = self.evaluate(right)?;
        let (a, b) = (left.sema(), right.sema());
        Ok(Value::Boolean(match operator {
            BinOp::And | BinOp::Or => return Ok(right),
            BinOp::Eq => a == b,
            BinOp::Neq => a != b,
            BinOp::Gt => a > b,
            BinOp::Ge => a >= b,
            BinOp::Lt => a < b,
            BinOp::Le => a <= b,
        }))
    }

    fn call(&mut self, function: Function, arguments: &[SpannedExpr]) -> Evaluated<Value> {
        let arguments = arguments.iter().map(|argument| self.evaluate(argument)).collect::<Evaluated<Vec<_>>>()?;
        match function {
            Function::Always => Ok(Value::Boolean(true)),
            Function::Cancelled => Ok(Value::Boolean(false)),
            Function::Success => Ok(Value::Boolean(self.has_failed != Some(true))),
            Function::Failure => self.has_failed.map(Value::Boolean).ok_or(Problem::Unknown),
            Function::HashFiles => {
                (self.hash_files)(arguments.iter().map(functions::text).collect()).map(Value::String)
            }
            pure => functions::call(pure, &arguments).map_err(Problem::Invalid),
        }
    }

    fn follow(&mut self, parts: &[SpannedExpr]) -> Evaluated<Value> {
        let Some((head, path)) = parts.split_first() else { return Ok(Value::Null) };
        // After a `*`, each later step applies to every element.
        let (mut found, mut is_filtered) = (vec![self.evaluate(head)?], false);
        for part in path {
            let key = match &part.inner {
                Expr::Identifier(name) => Some(Value::String(name.as_str().into())),
                Expr::Index(index) if !matches!(index.inner, Expr::Star) => Some(self.evaluate(index)?),
                _ => None,
            };
            is_filtered |= key.is_none();
            found = match key {
                Some(key) => found.into_iter().filter_map(|value| member(value, &key)).collect(),
                None => found.into_iter().flat_map(members).collect(),
            };
        }
        let is_growing = matches!(&head.inner, Expr::Identifier(name) if GROWING.iter().any(|it| name == *it));
        if self.has_failed.is_none() && is_growing && (found.is_empty() || is_filtered || path.is_empty()) {
            return Err(Problem::Unknown);
        }
        Ok(if is_filtered { Value::Array(found) } else { found.pop().unwrap_or(Value::Null) })
    }
}

fn member(holder: Value, key: &Value) -> Option<Value> {
    match holder {
        Value::Object(mut fields) => {
            let key = functions::text(key);
            let any_case = fields.keys().filter(|name| name.eq_ignore_ascii_case(&key)).min().cloned();
            fields.remove(&key).or_else(|| fields.remove(&any_case?))
        }
        Value::Array(items) if key.as_number() >= 0.0 => items.into_iter().nth(key.as_number() as usize),
        _ => None,
    }
}

fn members(holder: Value) -> Vec<Value> {
    match holder {
        Value::Object(fields) => std::collections::BTreeMap::from_iter(fields).into_values().collect(),
        Value::Array(items) => items,
        _ => Vec::new(),
    }
}

/// An expression and all those inside it.
pub fn parts_of<'a, 's>(expression: &'a SpannedExpr<'s>) -> Vec<&'a SpannedExpr<'s>> {
    let (mut parts, mut next) = (vec![expression], 0);
    while let Some(&part) = parts.get(next) {
        match &part.inner {
            Expr::BinExpr(BinExpr { lhs, rhs, .. }) => parts.extend([&**lhs, &**rhs]),
            Expr::UnExpr { expr, .. } | Expr::Index(expr) => parts.push(expr),
            Expr::Call(call) => parts.extend(&call.args),
            Expr::Context(context) => parts.extend(&context.parts),
            Expr::Literal(_) | Expr::Star | Expr::Identifier(_) => {}
        }
        next += 1;
    }
    parts
}

pub fn asks_for_status(expression: &SpannedExpr) -> bool {
    const STATUS: [Function; 4] = [Function::Always, Function::Cancelled, Function::Failure, Function::Success];
    parts_of(expression).iter().any(|part| matches!(&part.inner, Expr::Call(call) if STATUS.contains(&call.func)))
}
