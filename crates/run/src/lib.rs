//! The records of runs, and the rules that move them. Nothing here does I/O or reads a clock.

pub mod machine;
pub mod records;
pub mod steps;
