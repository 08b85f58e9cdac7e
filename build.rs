//! `include_dir!` does not tell Cargo which folders it read.

fn main() {
    for folder in ["infra", "statemachines", "examples/first-run"] {
        println!("cargo::rerun-if-changed={folder}");
    }
}
