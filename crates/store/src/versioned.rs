//! A value with the version that its record had when it was read.

/// Changes with every write of a record. `None` while the table does not hold it.
pub type RecordVersion = Option<String>;

#[derive(Clone, Debug)]
pub struct Versioned<T> {
    pub value: T,
    pub version: RecordVersion,
}
