//! The one way that a user's bytes become text.

use std::{error::Error, fmt::Display, io};

use crate::{Code, Failure};

#[derive(Debug, thiserror::Error)]
#[error("{name} is not UTF-8, from line {line} on")]
pub struct NotUtf8 {
    name: String,
    line: usize,
}

/// Drops a byte-order mark. `name` is the file's, for the error.
pub fn decode(name: impl Display, bytes: &[u8]) -> Result<&str, NotUtf8> {
    str::from_utf8(bytes).map(without_mark).map_err(|error| {
        let lines = bytes[..error.valid_up_to()].split(|byte| *byte == b'\n');
        NotUtf8 {
            name: name.to_string(),
            line: lines.count(),
        }
    })
}

/// For a file that reaches plangate as text already, in a request or a stored document.
pub fn without_mark(text: &str) -> &str {
    text.strip_prefix('\u{feff}').unwrap_or(text)
}

impl NotUtf8 {
    /// Finds one that was passed on as it is, or as the error of reading its file.
    pub fn within<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a Self> {
        match error.downcast_ref::<io::Error>() {
            Some(error) => error.get_ref()?.downcast_ref(),
            None => error.downcast_ref(),
        }
    }

    pub fn failure(&self, code: Code) -> Failure {
        Failure::new(code, self.to_string(), "save it as UTF-8")
    }
}

impl From<NotUtf8> for io::Error {
    fn from(error: NotUtf8) -> Self {
        Self::new(io::ErrorKind::InvalidData, error)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_byte_order_mark_is_dropped_and_another_encoding_is_refused_by_name_and_line() {
        assert_eq!(decode("a.tf", "\u{feff}é\r\n".as_bytes()).unwrap(), "é\r\n");
        let refusal = |bytes: &[u8]| decode("a.tf", bytes).unwrap_err().to_string();
        assert_eq!(
            refusal(b"a\n# caf\xe9\n"),
            "a.tf is not UTF-8, from line 2 on"
        );
        assert_eq!(refusal(b"\xff\xfea\0"), "a.tf is not UTF-8, from line 1 on");
    }
}
