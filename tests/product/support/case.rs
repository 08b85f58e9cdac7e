//! One test's folder, identifier and commands.

use std::{
    fs,
    path::PathBuf,
    process::Command,
    sync::atomic::{AtomicUsize, Ordering},
};

use serde_json::Value;
use tempfile::TempDir;

use super::{
    emulator::second_home,
    eventually,
    folders::shared_folder,
    in_process::{Runner, of_this_test},
    items,
    levels::stack,
    process::Ran,
    programs::TOP,
    stack::{Exports, Platform, Stack},
    text,
};

/// How many cases there are now.
pub static CASES: AtomicUsize = AtomicUsize::new(0);

pub struct Case {
    /// Names the pipeline and the provisioner. `@ID@` in a file or an argument stands for it, and `@DIR@` for the folder.
    pub id: String,
    folder: TempDir,
    of_level: &'static Stack,
    own_stack: Option<Stack>,
}

impl Drop for Case {
    /// A finding on the shared stack that names no case is left for `stack::verdict`.
    fn drop(&mut self) {
        let subject = if self.own_stack.is_some() {
            ""
        } else {
            &self.id
        };
        let findings = self.stack().take_findings(subject);
        CASES.fetch_sub(1, Ordering::SeqCst);
        if !std::thread::panicking() {
            assert_eq!(findings, [""; 0]);
        } else if let Platform::InProcess(own) = &self.stack().platform {
            let errors = &own.deployment.account.state().errors;
            eprintln!("findings: {findings:#?}\nthe functions' errors: {errors:#?}");
        }
    }
}

impl Case {
    pub fn new(name: &str) -> Self {
        Self::on(stack(), name)
    }

    /// Whatever its test's level.
    pub fn in_process(name: &str) -> Self {
        Self::on(of_this_test(Runner::Scripted), name)
    }

    fn on(of_level: &'static Stack, name: &str) -> Self {
        let id = format!("{name}-{:04x}", rand::random::<u16>());
        let folder = TempDir::new_in(shared_folder()).unwrap();
        if let Platform::InProcess(own) = &of_level.platform {
            let mut folders = own.recorder.folders.lock().unwrap();
            folders.insert(id.clone(), folder.path().to_owned());
        }
        CASES.fetch_add(1, Ordering::SeqCst);
        Self {
            id,
            folder,
            of_level,
            own_stack: None,
        }
    }

    /// Its id without the random end, and so the same each time that the test runs.
    pub(super) fn name(&self) -> &str {
        self.id.rsplit_once('-').unwrap().0
    }

    /// Moves it to an empty stack, started with these options of `local up`.
    pub fn on_own_stack(mut self, options: &[&str]) -> Self {
        second_home(self.name());
        self.own_stack = Some(Stack::emulated(self.name(), options));
        self
    }

    pub fn stack(&self) -> &Stack {
        self.own_stack.as_ref().unwrap_or(self.of_level)
    }

    /// With `pipeline.yaml` and `tf/main.tf`.
    pub fn with(name: &str, pipeline: &str, configuration: &str) -> Self {
        let case = Self::new(name);
        case.write("pipeline.yaml", pipeline);
        case.write("tf/main.tf", configuration);
        case
    }

    pub fn fill(&self, text: &str) -> String {
        text.replace("@ID@", &self.id)
            .replace("@DIR@", self.folder.path().to_str().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), self.fill(content)).unwrap();
    }

    /// Copies one of the shipped examples into the folder.
    pub fn copy_example(&self, name: &str) {
        self.copy_example_to(name, "");
    }

    pub fn copy_example_to(&self, name: &str, folder: &str) {
        fs::create_dir_all(self.path(folder)).unwrap();
        let example = format!("{TOP}/examples/{name}/.");
        assert!(
            Command::new("cp")
                .args(["-R", &example])
                .arg(self.path(folder))
                .status()
                .unwrap()
                .success()
        );
    }

    pub fn remove(&self, name: &str) {
        fs::remove_file(self.path(name)).unwrap();
    }

    /// Empty if there is no such file.
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    pub fn await_file(&self, name: &str, content: &str) {
        eventually(&format!("{content:?} in {name} of {}", self.id), || {
            self.read(name).contains(content).then_some(())
        });
    }

    pub fn command(&self, exports: &Exports, arguments: &[&str]) -> Command {
        let mut command = self.stack().command(exports);
        command
            .args(arguments.iter().map(|argument| self.fill(argument)))
            .current_dir(self.folder.path());
        command
    }

    pub fn plangate(&self, arguments: &[&str]) -> Ran {
        self.finish(self.command(&self.stack().exports, arguments))
    }

    pub fn json(&self, arguments: &[&str]) -> Ran {
        self.plangate(&[&["--json"], arguments].concat())
    }

    pub fn json_as(&self, exports: &Exports, arguments: &[&str]) -> Ran {
        self.finish(self.command(exports, &[&["--json"], arguments].concat()))
    }

    #[track_caller]
    pub fn outputs(&self) -> Value {
        self.plangate(&["outputs", "@ID@"]).exits(0).json()
    }

    #[track_caller]
    pub fn outputs_of(&self, id: &str) -> Value {
        self.plangate(&["outputs", id]).exits(0).json()
    }

    #[track_caller]
    pub fn state(&self) -> Value {
        self.plangate(&["state", "pull", "@ID@"]).exits(0).json()
    }

    /// Those in the state of the provisioner `id`.
    #[track_caller]
    pub fn addresses(&self, id: &str) -> Value {
        self.json(&["state", "list", id]).exits(0).json()
    }

    /// The locks on this test's provisioners.
    pub fn locks(&self) -> Vec<Value> {
        items(&self.json(&["locks"]).exits(0).json())
            .iter()
            .filter(|lock| text(&lock["provisioner"]).starts_with(&self.id))
            .cloned()
            .collect()
    }
}
