//! A deployment in this process, which each test has to itself.

use std::{
    cell::{Cell, OnceCell},
    path::{Path, PathBuf},
    sync::{Arc, LazyLock, Mutex, mpsc},
    time::Duration,
};

use futures::future::BoxFuture;
use plangate_base::Time;
use plangate_in_process::{
    BUCKET, Client, Data, Deployment, REGION, Setup, loopback,
    runners::{Executable, Runners, Scripted},
};
use serde_json::Value;
use tokio::{runtime::Handle, sync::oneshot};

use super::{
    Aws, Keys,
    fault_rules::Rules,
    folders::shared_folder,
    programs::{PROGRAM, home, one_certificate},
    project::write_policies,
    recorder::Recorder,
    stack::{Exports, Platform, Stack},
};

/// Those of the local stack, so that a test can be run at either level.
const PARAMETERS: [(&str, &str); 7] = [
    ("HeartbeatSeconds", "2"),
    ("LeaseSeconds", "20"),
    ("TickSchedule", "rate(5 seconds)"),
    ("ProviderDownloads", "false"),
    ("RunnerSlots", "24"),
    ("DriftSlots", "2"),
    ("PLANGATE_REVIEW_URL", "http://127.0.0.1/review"),
];

thread_local! {
    static LEFT_AT_DEFAULT: Cell<&'static [&'static str]> = const { Cell::new(&[]) };
}

/// Gives this test's deployment the template's own values of these parameters. Call it before all else.
pub fn leave_at_default(parameters: &'static [&'static str]) {
    LEFT_AT_DEFAULT.set(parameters);
}

/// Who plans and applies.
#[derive(Clone, Copy, PartialEq)]
pub enum Runner {
    /// Whatever a test's files say, its configuration is taken to be [`super::RECORDER`].
    Scripted,
    Real,
}

pub struct InProcess {
    pub deployment: Deployment,
    pub rules: Arc<Rules>,
    pub recorder: Arc<Recorder>,
    runner: Runner,
    runtime: Handle,
}

struct Dispatch {
    scripted: Option<Arc<Scripted>>,
    real: Arc<Executable>,
}

impl Runners for Dispatch {
    /// Scripts and scans need no engine, so the real runner does those at either level.
    fn serve(
        self: Arc<Self>,
        client: Client,
        function: &str,
        event: Value,
        deadline: Time,
    ) -> BoxFuture<'static, Result<Value, Value>> {
        let needs_engine = function != "script-runner" && event.get("survey").is_none();
        match self.scripted.clone().filter(|_| needs_engine) {
            Some(scripted) => scripted.serve(client, function, event, deadline),
            None => self.real.clone().serve(client, function, event, deadline),
        }
    }
}

/// The deployment runs on a thread of its own until this is dropped.
struct Running {
    stack: &'static Stack,
    _stop: oneshot::Sender<()>,
}

/// The command trusts the machine's certificates, unless others are given.
fn start(runner: Runner, data: Data, certificates: Option<&Path>) -> Running {
    let is_kept = |(name, _): &(&str, &str)| !LEFT_AT_DEFAULT.get().contains(name);
    let parameters = Vec::from_iter(PARAMETERS.into_iter().filter(is_kept));
    let (rules, recorder) = (Arc::new(Rules::default()), Arc::new(Recorder::default()));
    let runners = Dispatch {
        scripted: (runner == Runner::Scripted).then(|| Arc::new(Scripted(recorder.clone()))),
        real: Arc::new(Executable {
            program: PROGRAM.into(),
            disk: shared_folder().to_owned(),
            certificates: one_certificate().to_owned(),
        }),
    };
    let ((started, starting), (stop, stopped)) = (mpsc::channel(), oneshot::channel());
    let faults = rules.clone();
    std::thread::spawn(move || {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        runtime
            .enable_all()
            .build_local(Default::default())
            .unwrap()
            .block_on(async {
                let deployment = Deployment::start(Setup {
                    parameters: &parameters,
                    now: plangate_runner::now(),
                    seed: rand::random(),
                    faults,
                    runners: Arc::new(runners),
                });
                deployment.account.state().data = data;
                let urls = loopback::serve(&deployment).await;
                started.send((deployment, urls, Handle::current())).unwrap();
                _ = stopped.await;
            });
    });
    let (deployment, urls, runtime) = starting.recv().unwrap();
    rules.watch(&deployment.account);

    let exports = [
        ("PLANGATE_URL", urls.api.as_str()),
        ("AWS_ENDPOINT_URL", &urls.aws),
        ("AWS_ACCESS_KEY_ID", &deployment.account.user("admin")),
        ("AWS_SECRET_ACCESS_KEY", "unchecked"),
        ("AWS_REGION", REGION),
        ("AWS_EC2_METADATA_DISABLED", "true"),
    ];
    let mut exports: Exports = exports
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .into();
    exports
        .extend(certificates.map(|file| ("SSL_CERT_FILE".to_owned(), file.display().to_string())));
    let folder: PathBuf = tempfile::tempdir_in(shared_folder()).unwrap().keep();
    let stack = Stack {
        home: home(),
        folder,
        aws: Aws::new(&urls.aws, Keys::of(&exports)),
        exports,
        bucket: BUCKET.to_owned(),
        table: "in-process".to_owned(),
        project: Mutex::default(),
        platform: Platform::InProcess(InProcess {
            deployment,
            rules,
            recorder,
            runner,
            runtime,
        }),
    };
    Running {
        stack: Box::leak(Box::new(stack)),
        _stop: stop,
    }
}

/// What every test's deployment starts with: the toolchain, and the project file with its text.
static CONFIGURED: LazyLock<(Data, Value)> = LazyLock::new(|| {
    let Running { stack, _stop } = start(Runner::Real, Data::default(), None);
    stack.administer(
        &["toolchain", "push", "--demo-providers"],
        std::process::Stdio::null(),
    );
    stack.configure();
    let mut data = stack.in_process().deployment.account.state().data.clone();
    data.items.retain(|key, _| key.partition == "settings");
    (data, stack.project.lock().unwrap().clone())
});

pub fn of_this_test(runner: Runner) -> &'static Stack {
    thread_local! {
        static RUNNING: OnceCell<Running> = const { OnceCell::new() };
    }
    let configured = || {
        let (data, project) = CONFIGURED.clone();
        let running = start(runner, data, Some(one_certificate()));
        write_policies(&running.stack.folder);
        *running.stack.project.lock().unwrap() = project;
        running
    };
    RUNNING.with(|running| running.get_or_init(configured).stack)
}

impl InProcess {
    /// Does `work` on the deployment's own runtime.
    pub fn run<T: Send + 'static>(&self, work: impl Future<Output = T> + Send + 'static) -> T {
        let (sender, result) = mpsc::channel();
        self.runtime
            .spawn(async move { _ = sender.send(work.await) });
        result.recv().expect("the work panicked")
    }

    /// A real runner goes by the machine's clock, which cannot be moved.
    pub fn fast_forward(&self, duration: Duration) {
        let account = self.deployment.account.clone();
        match self.runner {
            Runner::Scripted => self.run(async move { account.fast_forward(duration).await }),
            Runner::Real => std::thread::sleep(duration),
        }
    }
}
