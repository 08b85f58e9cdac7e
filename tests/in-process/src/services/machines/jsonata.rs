//! The part of JSONata that plangate's machines use. Anything else panics, so that a definition cannot outgrow it unseen.

use std::borrow::Cow;

use serde_json::{Map, Value};

/// `None` is JSONata's undefined.
type Found<'a> = Option<Cow<'a, Value>>;

/// `template` with the value of each `{% ... %}` in its place. `variables` are named without their `$`.
pub fn fill(template: &Value, variables: &Value) -> Value {
    match template {
        Value::String(text) => match text
            .strip_prefix("{%")
            .and_then(|rest| rest.strip_suffix("%}"))
        {
            Some(expression) => {
                evaluate(expression, variables).unwrap_or_else(|| panic!("{text} has no value"))
            }
            None => template.clone(),
        },
        Value::Array(items) => items.iter().map(|item| fill(item, variables)).collect(),
        Value::Object(entries) => entries
            .iter()
            .map(|(key, value)| (key.clone(), fill(value, variables)))
            .collect(),
        other => other.clone(),
    }
}

fn evaluate(expression: &str, variables: &Value) -> Option<Value> {
    let mut reader = Reader {
        rest: expression,
        variables,
    };
    let found = reader.conditional();
    assert_eq!(reader.rest.trim(), "", "in {expression}");
    found.map(Cow::into_owned)
}

/// Evaluates as it reads. Nothing has an effect, so both branches of a condition may be.
struct Reader<'a> {
    rest: &'a str,
    variables: &'a Value,
}

fn owned<'a>(value: impl Into<Value>) -> Found<'a> {
    Some(Cow::Owned(value.into()))
}

impl<'a> Reader<'a> {
    fn take(&mut self, mark: &str) -> bool {
        let rest = self.rest.trim_start().strip_prefix(mark);
        self.rest = rest.unwrap_or(self.rest);
        rest.is_some()
    }

    fn expect(&mut self, mark: &str) {
        assert!(self.take(mark), "expected `{mark}` at `{}`", self.rest);
    }

    fn word(&mut self) -> &'a str {
        let text = self.rest.trim_start();
        let end = text.find(|letter: char| !letter.is_alphanumeric() && letter != '_');
        let (word, rest) = text.split_at(end.unwrap_or(text.len()));
        self.rest = rest;
        word
    }

    fn conditional(&mut self) -> Found<'a> {
        let condition = self.comparison();
        if !self.take("?") {
            return condition;
        }
        let if_true = self.conditional();
        self.expect(":");
        let if_false = self.conditional();
        if condition.as_deref() == Some(&Value::Bool(true)) {
            if_true
        } else {
            if_false
        }
    }

    fn comparison(&mut self) -> Found<'a> {
        let left = self.concatenation();
        if self.take("=") {
            owned(left == self.concatenation() && left.is_some())
        } else {
            left
        }
    }

    fn concatenation(&mut self) -> Found<'a> {
        let left = self.operand();
        if !self.take("&") {
            return left;
        }
        let text = |part: Found<'_>| part.map(|value| value.as_str().unwrap().to_owned());
        owned(text(left).unwrap_or_default() + &text(self.concatenation()).unwrap_or_default())
    }

    fn operand(&mut self) -> Found<'a> {
        if self.take("'") {
            let (text, rest) = self.rest.split_once('\'').unwrap();
            self.rest = rest;
            owned(text)
        } else if self.take("$exists(") {
            let exists = self.conditional().is_some();
            self.expect(")");
            owned(exists)
        } else if self.take("$merge([") {
            let objects = self.list("])", |reader| {
                reader.conditional().unwrap().as_object().cloned().unwrap()
            });
            owned(Map::from_iter(objects.into_iter().flatten()))
        } else if self.take("{") {
            owned(Map::from_iter(
                self.list("}", Self::entry).into_iter().flatten(),
            ))
        } else if self.take("$") {
            let mut found = self.variables.get(self.word());
            while self.take(".") {
                let key = self.word();
                found = found.and_then(|value| value.get(key));
            }
            found.map(Cow::Borrowed)
        } else {
            let number: u64 = self
                .word()
                .parse()
                .unwrap_or_else(|_| panic!("cannot read `{}`", self.rest));
            owned(number)
        }
    }

    /// One whose value is undefined is left out of its object.
    fn entry(&mut self) -> Option<(String, Value)> {
        let key = self.operand().unwrap().as_str().unwrap().to_owned();
        self.expect(":");
        Some((key, self.conditional()?.into_owned()))
    }

    fn list<T>(&mut self, end: &str, item: impl Fn(&mut Self) -> T) -> Vec<T> {
        let mut items = vec![item(self)];
        while self.take(",") {
            items.push(item(self));
        }
        self.expect(end);
        items
    }
}
