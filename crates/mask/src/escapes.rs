//! Undoes the escapes that a value picks up on its way, and keeps track of where each byte came from.

/// Reads the escape that the text starts with, if it does: what it stands for, and its length.
type Reader = fn(&[u8]) -> Option<(Vec<u8>, usize)>;

/// Each with the bytes that its escapes start with.
const KINDS: [(&[u8], Reader); 5] = [
    (b"\\", backslash),
    (b"%", percent),
    (b"%+", query),
    (b"&", entity),
    (b"$%'", doubled),
];

/// A text with one kind of escape undone.
pub struct Unescaped {
    pub text: Vec<u8>,
    /// After each escape: the place in `text`, and the place in the original.
    marks: Vec<(usize, usize)>,
}

impl Unescaped {
    /// The place in the original that `place` came from.
    pub fn origin(&self, place: usize) -> usize {
        let passed = self.marks.partition_point(|(ours, _)| *ours <= place);
        let (ours, original) = self.marks[..passed].last().copied().unwrap_or_default();
        original + place - ours
    }
}

/// One for each kind of escape that the text has.
pub fn undo_each_kind(text: &[u8]) -> impl Iterator<Item = Unescaped> {
    let present = KINDS
        .into_iter()
        .filter(|(starts, _)| starts.iter().any(|start| text.contains(start)));
    present
        .map(|(_, read)| undo(text, read))
        .filter(|layer| !layer.marks.is_empty())
}

fn undo(text: &[u8], read: Reader) -> Unescaped {
    let mut layer = Unescaped {
        text: Vec::with_capacity(text.len()),
        marks: Vec::new(),
    };
    let mut place = 0;
    while place < text.len() {
        if let Some((bytes, length)) = read(&text[place..]) {
            layer.text.extend(bytes);
            place += length;
            layer.marks.push((layer.text.len(), place));
        } else {
            layer.text.push(text[place]);
            place += 1;
        }
    }
    layer
}

fn number(digits: &[u8], radix: u32) -> Option<u32> {
    digits.iter().try_fold(0, |sum: u32, digit| {
        sum.checked_mul(radix)?
            .checked_add((*digit as char).to_digit(radix)?)
    })
}

fn character(code: u32) -> Option<Vec<u8>> {
    Some(char::from_u32(code)?.to_string().into_bytes())
}

/// As JSON, HCL, Go, Python and shells write them.
fn backslash(text: &[u8]) -> Option<(Vec<u8>, usize)> {
    let hex = |from: usize, to: usize| number(text.get(from..to)?, 16);
    match text {
        [b'\\', b'u', ..] => match hex(2, 6)? {
            high @ 0xd800..0xdc00 => Some((
                character(0x10000 + ((high - 0xd800) << 10) + hex(8, 12)?.checked_sub(0xdc00)?)?,
                12,
            )),
            code => Some((character(code)?, 6)),
        },
        [b'\\', b'U', ..] => Some((character(hex(2, 10)?)?, 10)),
        [b'\\', b'x', ..] => Some((vec![hex(2, 4)? as u8], 4)),
        [b'\\', b'b', ..] => Some((vec![8], 2)),
        [b'\\', b'f', ..] => Some((vec![12], 2)),
        [b'\\', b'n', ..] => Some((vec![b'\n'], 2)),
        [b'\\', b'r', ..] => Some((vec![b'\r'], 2)),
        [b'\\', b't', ..] => Some((vec![b'\t'], 2)),
        [b'\\', other, ..] if other.is_ascii_punctuation() || *other == b' ' => {
            Some((vec![*other], 2))
        }
        _ => None,
    }
}

fn percent(text: &[u8]) -> Option<(Vec<u8>, usize)> {
    Some((
        vec![number(text.strip_prefix(b"%")?.get(..2)?, 16)? as u8],
        3,
    ))
}

/// `urlencode` also writes a space as `+`.
fn query(text: &[u8]) -> Option<(Vec<u8>, usize)> {
    if text.starts_with(b"+") {
        Some((vec![b' '], 1))
    } else {
        percent(text)
    }
}

/// Of HTML and XML.
fn entity(text: &[u8]) -> Option<(Vec<u8>, usize)> {
    let rest = text.strip_prefix(b"&")?;
    let name = &rest[..rest.iter().take(9).position(|byte| *byte == b';')?];
    let code = match name {
        b"amp" => '&'.into(),
        b"lt" => '<'.into(),
        b"gt" => '>'.into(),
        b"quot" => '"'.into(),
        b"apos" => '\''.into(),
        [b'#', b'x', digits @ ..] => number(digits, 16)?,
        [b'#', digits @ ..] => number(digits, 10)?,
        _ => return None,
    };
    Some((character(code)?, name.len() + 2))
}

/// HCL's `$${` and `%%{`, a quote in YAML or SQL, and a quote in a shell's.
fn doubled(text: &[u8]) -> Option<(Vec<u8>, usize)> {
    match text {
        [b'\'', b'\\', b'\'', b'\'', ..] => Some((vec![b'\''], 4)),
        [b'$', b'$', b'{', ..] | [b'%', b'%', b'{', ..] | [b'\'', b'\'', ..] => {
            Some((vec![text[0]], 2))
        }
        _ => None,
    }
}
