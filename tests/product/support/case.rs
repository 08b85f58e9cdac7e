//! One test's folder, identifier and commands.

use std::{
    fs,
    path::PathBuf,
    process::{Child, Command, Stdio},
    sync::{
        atomic::{AtomicUsize, Ordering},
        mpsc::{self, RecvTimeoutError},
    },
    time::Duration,
};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{
    emulator::second_home,
    eventually,
    folders::shared_folder,
    in_process::{Runner, of_this_test},
    items, kill,
    levels::stack,
    programs::{TOP, program},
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

pub struct Background(Child);

impl Background {
    /// Sends the signal, and returns the exit status.
    pub fn signal(mut self, signal: &str) -> Option<i32> {
        kill(signal, &self.0.id().to_string());
        self.0.wait().unwrap().code()
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(
            self.code, code,
            "stdout:\n{}\nstderr:\n{}",
            self.stdout, self.stderr
        );
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("{error}:\n{}\n{}", self.stdout, self.stderr))
    }

    /// The code of the error that a refused command printed.
    #[track_caller]
    pub fn refusal(self) -> String {
        assert_ne!(self.code, 0, "{}", self.stdout);
        text(&self.json()["error"]["code"]).to_owned()
    }
}

/// A run as the command last printed it.
#[derive(Clone)]
pub struct Run<'a> {
    case: &'a Case,
    pub id: String,
    pub view: Value,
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

    /// Moves it to an empty stack, started with these options of `local up`.
    pub fn on_own_stack(mut self, options: &[&str]) -> Self {
        let (name, _) = self.id.rsplit_once('-').unwrap();
        second_home(name);
        self.own_stack = Some(Stack::emulated(name, options));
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

    /// Starts a command that goes on until it is dropped. What it prints is in the files `stdout` and `stderr`.
    pub fn background(&self, mut command: Command) -> Background {
        let [stdout, stderr] =
            ["stdout", "stderr"].map(|name| fs::File::create(self.path(name)).unwrap());
        Background(command.stdout(stdout).stderr(stderr).spawn().unwrap())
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

    /// Runs git in the folder `repo`.
    pub fn git(&self, arguments: &[&str]) -> String {
        self.git_in("repo", arguments)
    }

    /// Adds the repository in the case's folder `name` to `repo`, at `path`.
    pub fn add_submodule(&self, name: &str, path: &str) {
        let url = format!("../{name}");
        self.git(&[
            "-c",
            "protocol.file.allow=always",
            "submodule",
            "add",
            &url,
            path,
        ]);
    }

    pub fn git_in(&self, folder: &str, arguments: &[&str]) -> String {
        let mut git = Command::new(program("git"));
        git.args([
            "-c",
            "user.name=plangate",
            "-c",
            "user.email=tests@example.com",
        ])
        .args(arguments)
        .current_dir(self.path(folder));
        let output = git.env("GIT_CONFIG_GLOBAL", "/dev/null").output().unwrap();
        assert!(
            output.status.success(),
            "git {arguments:?}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    }

    /// Commits the folder `repo`, and returns the commit.
    pub fn commit(&self) -> String {
        self.commit_in("repo")
    }

    pub fn commit_in(&self, folder: &str) -> String {
        if !self.path(folder).join(".git").exists() {
            self.git_in(folder, &["init", "--initial-branch=main"]);
        }
        self.git_in(folder, &["add", "--all"]);
        self.git_in(folder, &["commit", "--message=change"]);
        self.git_in(folder, &["rev-parse", "HEAD"])
    }

    pub fn command(&self, exports: &Exports, arguments: &[&str]) -> Command {
        let mut command = self.stack().command(exports);
        command
            .args(arguments.iter().map(|argument| self.fill(argument)))
            .current_dir(self.folder.path());
        command
    }

    /// Runs the command to its end. The limit only turns a hang into a failure.
    pub fn finish(&self, mut command: Command) -> Ran {
        let files = [(); 2].map(|()| tempfile::NamedTempFile::new().unwrap());
        let [stdout, stderr] = [0, 1].map(|index| Stdio::from(files[index].reopen().unwrap()));
        let mut child = command.stdout(stdout).stderr(stderr).spawn().unwrap();
        let (process, (ended, ending)) = (child.id().to_string(), mpsc::channel::<()>());
        std::thread::spawn(move || {
            if ending.recv_timeout(Duration::from_secs(420)) == Err(RecvTimeoutError::Timeout) {
                kill("-KILL", &process);
            }
        });
        let status = child.wait().unwrap();
        drop(ended);
        let [stdout, stderr] = files.map(|file| fs::read_to_string(file).unwrap());
        Ran {
            code: status.code().unwrap_or(-1),
            stdout,
            stderr,
        }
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

    /// A command that prints a run, which must have `status` and the exit status that goes with it.
    #[track_caller]
    pub fn expect(&self, status: &str, arguments: &[&str]) -> Run<'_> {
        let ran = self.json(arguments);
        let view = ran.json();
        assert_eq!(view["status"], status, "{}\n{}", ran.stderr, ran.stdout);
        ran.exits(match status {
            "succeeded" => 0,
            "awaiting_approval" => 3,
            _ => 1,
        });
        self.found(view)
    }

    pub fn found(&self, view: Value) -> Run<'_> {
        Run {
            case: self,
            id: text(&view["id"]).to_owned(),
            view,
        }
    }

    /// Runs `pipeline.yaml`.
    #[track_caller]
    pub fn run(&self, status: &str, options: &[&str]) -> Run<'_> {
        self.expect(status, &[&["run", "pipeline.yaml"], options].concat())
    }

    /// Starts `pipeline.yaml`, and does not wait.
    #[track_caller]
    pub fn detach(&self, options: &[&str]) -> Run<'_> {
        self.found(
            self.json(&[&["run", "pipeline.yaml", "--detach"], options].concat())
                .exits(0)
                .json(),
        )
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

    /// The runs of the pipeline `name`, newest first.
    pub fn runs_of(&self, name: &str) -> Vec<Value> {
        items(&self.json(&["runs", "--pipeline", name]).exits(0).json()).to_vec()
    }

    /// Waits for a run of the pipeline `name` that something else starts.
    pub fn await_run(&self, name: &str, wanted: impl Fn(&Value) -> bool) -> Run<'_> {
        self.found(eventually(&format!("a run of {}", self.fill(name)), || {
            self.runs_of(name).into_iter().find(&wanted)
        }))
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

impl<'a> Run<'a> {
    /// Waits until the run has ended or awaits approval.
    #[track_caller]
    pub fn reaches(&self, status: &str) -> Run<'a> {
        self.case.expect(status, &["wait", &self.id])
    }

    #[track_caller]
    pub fn ends(&self, status: &str) -> Run<'a> {
        self.case
            .expect(status, &["wait", &self.id, "--until-done"])
    }

    #[track_caller]
    pub fn approve(&self) -> &Self {
        self.case.json(&["approve", &self.id]).exits(0);
        self
    }

    /// Approves whatever waits, until the run has succeeded.
    #[track_caller]
    pub fn approve_all(&self) -> Run<'a> {
        loop {
            let view = self.case.json(&["wait", &self.id]).json();
            let waiting: Vec<&Value> = items(&view["approvals"])
                .iter()
                .filter(|approval| approval["waiting"] == true)
                .collect();
            if waiting.is_empty() {
                return self.ends("succeeded");
            }
            for approval in waiting {
                self.case
                    .json(&["approve", &self.id, "--step", text(&approval["stage"])])
                    .exits(0);
            }
        }
    }

    /// The provisioners that it has planned, with `@ID@` for the test's identifier.
    pub fn planned(&self) -> Vec<String> {
        items(&self.view["plans"])
            .iter()
            .map(|plan| text(&plan["provisioner"]).replace(&self.case.id, "@ID@"))
            .collect()
    }

    /// That of its first plan.
    pub fn digest(&self) -> &str {
        text(&self.view["plans"][0]["digest"])
    }

    /// The key of its first plan in the bucket.
    pub fn plan_object(&self) -> String {
        let stage = text(&self.view["plans"][0]["stage"]);
        format!("plans/{}/{stage}/plan/plan", self.id)
    }

    pub fn view_now(&self) -> Value {
        let path = format!("/runs/{}", self.id);
        self.case.stack().api("GET", &path, &[], Value::Null).1
    }

    /// With its plans' summaries.
    pub fn show(&self) -> Value {
        self.case.json(&["show", &self.id]).exits(0).json()
    }

    pub fn logs(&self) -> String {
        self.case.plangate(&["logs", &self.id]).exits(0).stdout
    }

    #[track_caller]
    pub fn code(&self) -> &str {
        text(&self.view["error"]["code"])
    }

    #[track_caller]
    pub fn message(&self) -> &str {
        text(&self.view["error"]["message"])
    }

    /// Each step as `id:status`.
    pub fn steps(&self) -> Vec<String> {
        items(&self.view["steps"])
            .iter()
            .map(|step| format!("{}:{}", text(&step["id"]), text(&step["status"])))
            .collect()
    }

    pub fn execution(&self) -> String {
        format!(
            "arn:aws:states:us-east-1:000000000000:execution:plangate-run:{}",
            self.id
        )
    }

    pub fn history(&self) -> Value {
        self.case.stack().aws.call(
            "AWSStepFunctions.GetExecutionHistory",
            json!({"executionArn": self.execution(), "maxResults": 1000}),
        )["events"]
            .clone()
    }

    /// The events that the state machine has sent to a function, tokens and all.
    pub fn tasks(&self, function: &str) -> Vec<Value> {
        let history = self.history();
        let sent = items(&history)
            .iter()
            .filter_map(|event| event["taskScheduledEventDetails"]["parameters"].as_str());
        let sent = sent.map(|parameters| serde_json::from_str::<Value>(parameters).unwrap());
        sent.filter(|task| text(&task["FunctionName"]).ends_with(&format!(":plangate-{function}")))
            .map(|task| task["Payload"].clone())
            .collect()
    }
}
