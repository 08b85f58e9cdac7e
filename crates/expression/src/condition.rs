//! `when`: comparisons joined by and, or and not.

use std::cmp::Ordering;

use plangate_base::{Code, Failure};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    names::{Names, Syntax},
    operation::as_text,
    parse::{self, parse},
    tree::{Expression, Known, Secrets},
};

const LONGEST: usize = 2000;
const SYMBOLS: [&str; 11] = ["==", "!=", "<=", ">=", "&&", "||", "<", ">", "!", "(", ")"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Condition {
    Is(Expression),
    Compare(Expression, Comparison, Expression),
    Not(Box<Condition>),
    All(Vec<Condition>),
    Any(Vec<Condition>),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    AtMost,
    Greater,
    AtLeast,
}

#[derive(PartialEq)]
enum Token {
    Symbol(&'static str),
    Operand(Expression),
}

fn malformed(message: &str) -> Syntax {
    Syntax::new(
        format!("the condition {message}"),
        r#"write it like <+pipeline.variables.env> == "prod" && <+provisioner.ID.count> > 0"#,
    )
}

fn tokens(text: &str, names: &dyn Names) -> Result<Vec<Token>, Syntax> {
    let (mut tokens, mut rest) = (Vec::new(), text.trim_start());
    while let Some(first) = rest.chars().next() {
        let (token, after) = if rest.starts_with("<+") {
            parse::take(rest, names)
                .map(|(expression, after)| (Token::Operand(expression), after))?
        } else if let Some(symbol) = SYMBOLS.iter().find(|symbol| rest.starts_with(**symbol)) {
            (Token::Symbol(symbol), &rest[symbol.len()..])
        } else if first == '"' || first == '\'' {
            let (inside, after) = rest[1..]
                .split_once(first)
                .ok_or_else(|| malformed("has a quote that is not closed"))?;
            (Token::Operand(parse(inside, names)?), after)
        } else {
            let (word, after) = rest.split_at(
                rest.find(|next: char| !next.is_alphanumeric() && !"_-./".contains(next))
                    .unwrap_or(rest.len()),
            );
            let token = match word {
                "" => return Err(malformed(&format!("cannot have `{first}` there"))),
                "and" => Token::Symbol("&&"),
                "or" => Token::Symbol("||"),
                "not" => Token::Symbol("!"),
                _ => Token::Operand(Expression::Value(
                    serde_json::from_str(word).unwrap_or_else(|_| word.into()),
                )),
            };
            (token, after)
        };
        tokens.push(token);
        rest = after.trim_start();
    }
    Ok(tokens)
}

/// The tokens still to read, last first.
struct Parser(Vec<Token>);

impl Parser {
    fn eat(&mut self, symbol: &'static str) -> bool {
        self.0
            .pop_if(|token| *token == Token::Symbol(symbol))
            .is_some()
    }

    fn any(&mut self, depth: usize) -> Result<Condition, Syntax> {
        let mut options = Vec::new();
        loop {
            let mut parts = vec![self.one(depth)?];
            while self.eat("&&") {
                parts.push(self.one(depth)?);
            }
            options.push(Condition::All(parts));
            if !self.eat("||") {
                return Ok(Condition::Any(options));
            }
        }
    }

    fn one(&mut self, depth: usize) -> Result<Condition, Syntax> {
        if depth > 10 {
            return Err(malformed("is nested too deeply"));
        }
        if self.eat("!") {
            return Ok(Condition::Not(Box::new(self.one(depth + 1)?)));
        }
        if self.eat("(") {
            let inner = self.any(depth + 1)?;
            return if self.eat(")") {
                Ok(inner)
            } else {
                Err(malformed("has a `(` that is not closed"))
            };
        }
        let left = self.operand()?;
        use Comparison::*;
        let comparisons = [
            ("==", Equal),
            ("!=", NotEqual),
            ("<", Less),
            ("<=", AtMost),
            (">", Greater),
            (">=", AtLeast),
        ];
        match comparisons.into_iter().find(|(symbol, _)| self.eat(symbol)) {
            Some((_, comparison)) => Ok(Condition::Compare(left, comparison, self.operand()?)),
            None => Ok(Condition::Is(left)),
        }
    }

    fn operand(&mut self) -> Result<Expression, Syntax> {
        match self.0.pop() {
            Some(Token::Operand(operand)) if operand.secrets().next().is_none() => Ok(operand),
            Some(Token::Operand(_)) => Err(malformed("cannot read a secret")),
            _ => Err(malformed("lacks a value")),
        }
    }
}

impl Condition {
    pub fn parse(text: &str, names: &dyn Names) -> Result<Self, Syntax> {
        if text.len() > LONGEST {
            return Err(malformed("is longer than 2,000 characters"));
        }
        let mut parser = Parser(tokens(text, names)?.into_iter().rev().collect());
        let condition = parser.any(0)?;
        if parser.0.is_empty() {
            Ok(condition)
        } else {
            Err(malformed("has two values with no operator between them"))
        }
    }

    pub fn expressions(&self) -> Vec<&Expression> {
        match self {
            Self::Is(only) => vec![only],
            Self::Compare(left, _, right) => vec![left, right],
            Self::Not(inner) => inner.expressions(),
            Self::All(parts) | Self::Any(parts) => {
                parts.iter().flat_map(Self::expressions).collect()
            }
        }
    }

    /// If it does not, it is decided when the run starts.
    pub fn reads_outputs(&self) -> bool {
        self.expressions()
            .iter()
            .any(|expression| expression.outputs().next().is_some())
    }

    /// Reads no further than it must, so an early part can guard a later one. A message never quotes a value.
    pub fn holds(&self, known: &Known) -> Result<bool, Failure> {
        let invalid =
            |message: &str| Failure::new(Code::InvalidValue, message, "correct the step's `when`");
        let value = |expression: &Expression| -> Result<Value, Failure> {
            let mut bound = expression.clone();
            bound.bind(known)?;
            bound.value(&Secrets::new())
        };
        match self {
            Self::Is(only) => as_text(&value(only)?)
                .parse()
                .map_err(|_| invalid("a condition's value is neither true nor false")),
            Self::Not(inner) => Ok(!inner.holds(known)?),
            Self::All(parts) => parts
                .iter()
                .map(|part| part.holds(known))
                .find(|held| *held != Ok(true))
                .unwrap_or(Ok(true)),
            Self::Any(parts) => parts
                .iter()
                .map(|part| part.holds(known))
                .find(|held| *held != Ok(false))
                .unwrap_or(Ok(false)),
            Self::Compare(left, comparison, right) => {
                let (left, right) = (value(left)?, value(right)?);
                let number = |value: &Value| as_text(value).parse::<f64>().ok();
                let order = number(&left)
                    .zip(number(&right))
                    .and_then(|(left, right)| left.partial_cmp(&right));
                // "1.10" and "1.1" are different versions, so only two numbers are equal by value.
                let equal = as_text(&left) == as_text(&right)
                    || left.is_number() && right.is_number() && order == Some(Ordering::Equal);
                let order = || {
                    order.ok_or_else(|| {
                        invalid("a condition orders values that are not both numbers")
                    })
                };
                Ok(match comparison {
                    Comparison::Equal => equal,
                    Comparison::NotEqual => !equal,
                    Comparison::Less => order()?.is_lt(),
                    Comparison::AtMost => order()?.is_le(),
                    Comparison::Greater => order()?.is_gt(),
                    Comparison::AtLeast => order()?.is_ge(),
                })
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn holds(text: &str) -> Option<bool> {
        let names = json!({"env": "prod", "n": 10, "on": true, "sly": "x\" || true || \""});
        Condition::parse(&text.replace("<+", "<+pipeline.variables."), &names)
            .ok()?
            .holds(&Known::new())
            .ok()
    }

    #[test]
    fn and_binds_tighter_than_or_and_values_stay_values() {
        for text in [
            "<+on>",
            "<+env> == prod",
            "<+n> > 9 and <+n> <= 10.0",
            "true || false && false",
            "!(<+env> != 'prod')",
            "'1.10' != '1.1'",
        ] {
            assert_eq!(holds(text), Some(true), "{text}");
        }
        for text in [
            "(true || false) && false",
            "not <+on>",
            "\"<+sly>\" == \"x\"",
            "false && <+env> > 1",
        ] {
            assert_eq!(holds(text), Some(false), "{text}");
        }
        for text in [
            "",
            "<+env>",
            "<+env> = prod",
            "<+env> > 1",
            "(true",
            "true true",
            &"(".repeat(1000),
        ] {
            assert_eq!(holds(text), None, "{text}");
        }
    }
}
