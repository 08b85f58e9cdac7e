//! The table and the other services, as the commit sees them.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex, MutexGuard},
};

use plangate_base::{RunId, Span, StageKey, Time};
use plangate_run::{
    commit::{Backend, Versioned},
    event::{Event, StageEvent},
    outbox::Message,
    queue::{Queue, Resource},
    run::{Run, StageReport},
    slots::{Place, SlotKind, Slots},
    stage::Stage,
    status::Status,
    steps::jobs::Launched,
    transition::{Effect, Limits, Write},
};
use plangate_spec::{RunSpec, job::Intervals};
use rand::{RngExt, SeedableRng, rngs::SmallRng};

use crate::{
    machine,
    promises::{self, Truth},
    runner,
    scheduler::{MINUTE, SECOND, Scheduler},
};

pub const LIMITS: Limits = Limits {
    intervals: Intervals {
        heartbeat: Span::seconds(15),
        lease: Span::seconds(60),
    },
    runner_timeout: Span::minutes(10),
    session: Span::minutes(60),
    slots: Slots {
        runners: 2,
        checks: 1,
        builds: 1,
    },
};
/// Far more than any history needs.
const LONGEST: u64 = 3 * 24 * 60 * MINUTE;

#[derive(Clone, Copy, PartialEq)]
pub enum Weather {
    Calm,
    Stormy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Service {
    Table,
    StepFunctions,
    Lambda,
    Keys,
    Broker,
    Next,
    Tasks,
    Publish,
    Sweeper,
}

impl Service {
    pub const ALL: [Self; 9] = [
        Self::Table,
        Self::StepFunctions,
        Self::Lambda,
        Self::Keys,
        Self::Broker,
        Self::Next,
        Self::Tasks,
        Self::Publish,
        Self::Sweeper,
    ];
}

#[derive(Debug)]
pub struct Down(pub Service);

#[derive(Default)]
pub struct State {
    pub specs: BTreeMap<RunId, Arc<RunSpec>>,
    pub runs: BTreeMap<RunId, Versioned<Run>>,
    pub stages: BTreeMap<StageKey, Versioned<Stage>>,
    pub queues: BTreeMap<Resource, Versioned<Queue>>,
    pub places: BTreeMap<(SlotKind, String), Place>,
    /// The stages whose jobs have taken a slot, in order, each with when.
    pub admitted: Vec<(StageKey, u64)>,
    pub reports: BTreeMap<StageKey, StageReport>,
    pub outbox: Vec<Message>,
    /// How many writes have been tried.
    pub tries: u64,
    pub down: BTreeSet<Service>,
    /// By name: the status of each that has ended.
    pub executions: BTreeMap<String, Option<&'static str>>,
    /// The process that waits on each token.
    pub waiting: BTreeMap<String, usize>,
    /// Whether each token was answered with a failure.
    pub answers: BTreeMap<String, bool>,
    /// The people who have yet to see their run end.
    pub watchers: usize,
    pub truth: Truth,
    count: u64,
}

#[derive(Clone)]
pub struct Cloud(Arc<Shared>);

struct Shared {
    seed: u64,
    weather: Weather,
    scheduler: Scheduler,
    random: Mutex<SmallRng>,
    state: Mutex<State>,
}

impl Cloud {
    pub fn new(seed: u64, weather: Weather) -> Self {
        let random = Mutex::new(SmallRng::seed_from_u64(seed));
        Self(Arc::new(Shared {
            seed,
            weather,
            scheduler: Scheduler::default(),
            random,
            state: Mutex::default(),
        }))
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.state.lock().unwrap()
    }

    pub fn scheduler(&self) -> &Scheduler {
        &self.0.scheduler
    }

    pub fn spawn(&self, process: impl Future<Output = ()> + Send + 'static) {
        self.0.scheduler.spawn(process);
    }

    pub async fn sleep(&self, milliseconds: u64) {
        self.0.scheduler.sleep(milliseconds).await;
    }

    pub fn below(&self, end: u64) -> u64 {
        self.0.random.lock().unwrap().random_range(0..end)
    }

    /// True once in so many times, and never in calm weather.
    pub fn mishap(&self, one_in: u64) -> bool {
        self.0.weather == Weather::Stormy && self.below(one_in) == 0
    }

    pub fn unique(&self) -> String {
        let mut state = self.state();
        state.count += 1;
        format!("{:06}", state.count)
    }

    /// The way to a service, which takes time and may not be there.
    pub async fn reach(&self, service: Service) -> Result<(), Down> {
        self.sleep(self.below(if self.mishap(100) { 5 * SECOND } else { 20 }))
            .await;
        let is_down = self.state().down.contains(&service);
        if is_down || self.mishap(200) {
            Err(Down(service))
        } else {
            Ok(())
        }
    }

    /// Starts `process` after a while: once as a rule, but at times twice or never.
    fn deliver<Process: Future<Output = ()> + Send + 'static>(
        &self,
        process: impl Fn(Cloud) -> Process,
    ) {
        let times = if self.mishap(20) {
            2 * self.below(2)
        } else {
            1
        };
        for _ in 0..times {
            let delay = self.below(if self.mishap(20) { 3 * MINUTE } else { 200 });
            let (cloud, process) = (self.clone(), process(self.clone()));
            self.spawn(async move {
                cloud.sleep(delay).await;
                process.await;
            });
        }
    }

    /// Returns how each run ended.
    pub fn run_to_the_end(&self) -> Vec<Status> {
        let _seed = TellSeed(self.0.seed);
        self.spawn(machine::sweep(self.clone()));
        while self.0.scheduler.step() {
            assert!(
                self.0.scheduler.now() < LONGEST,
                "a run never ended: {:#?}",
                self.state().stages
            );
        }
        let state = self.state();
        promises::at_the_end(&state);
        state.runs.values().map(|run| run.value.status()).collect()
    }
}

struct TellSeed(u64);

impl Drop for TellSeed {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!(
                "PLANGATE_FIRST_SEED={} PLANGATE_HISTORIES=1 shows it again",
                self.0
            );
        }
    }
}

fn key_of(place: &Place) -> (SlotKind, String) {
    (place.kind.clone(), place.position())
}

impl State {
    /// All or nothing, on the conditions that DynamoDB is given.
    fn write(&mut self, writes: Vec<Versioned<Write>>, new_version: String, now: u64) -> bool {
        self.tries += 1;
        let holds = |Versioned { value, version }: &Versioned<Write>| match value {
            Write::Run(run) => self.runs[&run.id].version == *version,
            Write::Stage(stage) => {
                self.stages
                    .get(&stage.key)
                    .and_then(|stored| stored.version.clone())
                    == *version
            }
            Write::Queue(queue) => {
                self.queues
                    .get(&queue.resource)
                    .and_then(|stored| stored.version.clone())
                    == *version
            }
            Write::Message(message) => self
                .outbox
                .iter()
                .all(|other| (&other.id, other.at) != (&message.id, message.at)),
            Write::Place(place) => !self.places.contains_key(&key_of(place)),
            Write::LeftPlace(_) | Write::Report(_) | Write::Audit(_) => true,
        };
        if !writes.iter().all(holds) {
            return false;
        }
        for write in writes {
            let version = Some(new_version.clone());
            match write.value {
                Write::Run(run) => {
                    _ = self.runs.insert(
                        run.id.clone(),
                        Versioned {
                            value: *run,
                            version,
                        },
                    )
                }
                Write::Stage(stage) => {
                    _ = self.stages.insert(
                        stage.key.clone(),
                        Versioned {
                            value: *stage,
                            version,
                        },
                    )
                }
                Write::Queue(queue) if queue.entries.is_empty() => {
                    _ = self.queues.remove(&queue.resource)
                }
                Write::Queue(queue) => {
                    _ = self.queues.insert(
                        queue.resource.clone(),
                        Versioned {
                            value: queue,
                            version,
                        },
                    )
                }
                Write::Place(place) => {
                    self.admitted
                        .extend((!place.waits()).then(|| (place.stage.clone(), now)));
                    self.places.insert(key_of(&place), place);
                }
                Write::LeftPlace(place) => _ = self.places.remove(&key_of(&place)),
                Write::Report(report) => _ = self.reports.insert(report.key.clone(), report),
                Write::Message(message) => self.outbox.push(*message),
                Write::Audit(_) => {}
            }
        }
        promises::after_a_commit(self);
        true
    }
}

impl Backend for Cloud {
    type Error = Down;

    fn now(&self) -> Time {
        Time(jiff::Timestamp::from_millisecond(self.0.scheduler.now() as i64).unwrap())
    }

    fn limits(&self) -> Limits {
        LIMITS
    }

    async fn spec(&self, run: &RunId) -> Result<Arc<RunSpec>, Down> {
        Ok(self.state().specs[run].clone())
    }

    async fn read_run(&self, run: &RunId) -> Result<Versioned<Run>, Down> {
        self.reach(Service::Table).await?;
        Ok(self.state().runs[run].clone())
    }

    async fn read_stage(&self, key: &StageKey) -> Result<Versioned<Stage>, Down> {
        self.reach(Service::Table).await?;
        let state = self.state();
        let new = || Versioned {
            value: Stage::new(&key.run, state.specs[&key.run].stage(&key.stage).unwrap()),
            version: None,
        };
        Ok(state.stages.get(key).cloned().unwrap_or_else(new))
    }

    async fn read_queues(&self, resources: Vec<Resource>) -> Result<Vec<Versioned<Queue>>, Down> {
        self.reach(Service::Table).await?;
        let state = self.state();
        let read = |resource: Resource| {
            state.queues.get(&resource).cloned().unwrap_or(Versioned {
                value: Queue::new(resource),
                version: None,
            })
        };
        Ok(resources.into_iter().map(read).collect())
    }

    async fn read_line(&self, kind: &SlotKind, first: Option<usize>) -> Result<Vec<Place>, Down> {
        self.reach(Service::Table).await?;
        let state = self.state();
        let line = state.places.values().filter(|place| place.kind == *kind);
        Ok(line.take(first.unwrap_or(usize::MAX)).cloned().collect())
    }

    async fn read_reports(&self, run: &RunId) -> Result<Vec<StageReport>, Down> {
        self.reach(Service::Table).await?;
        Ok(self
            .state()
            .reports
            .values()
            .filter(|report| report.key.run == *run)
            .cloned()
            .collect())
    }

    async fn write(&self, writes: Vec<Versioned<Write>>, tries: u32) -> Result<bool, Down> {
        let any = |is: fn(&Write) -> bool| writes.iter().any(|write| is(&write.value));
        let deletes = any(|write| match write {
            Write::Queue(queue) => queue.entries.is_empty(),
            other => matches!(other, Write::LeftPlace(_)),
        });
        assert!(
            !(deletes && any(|write| matches!(write, Write::Audit(_)))),
            "no role may delete in a transaction that has the audit trail's key"
        );
        self.reach(Service::Table).await?;
        let version = self.unique();
        let is_written = self.state().write(writes, version, self.scheduler().now());
        // The answer is lost: either the caller dies, or the SDK tries again and is told that the record has changed.
        if self.mishap(100) {
            return if self.below(2) == 0 {
                Err(Down(Service::Table))
            } else {
                Ok(false)
            };
        }
        if !is_written {
            self.sleep(self.below(10 << tries.min(6))).await;
        }
        Ok(is_written)
    }

    async fn perform(&self, effect: Effect) -> Result<Option<Event>, Down> {
        match effect {
            Effect::CallDispatcher => {}
            Effect::Answer(_) if self.reach(Service::StepFunctions).await.is_err() => {}
            Effect::Answer(answer) => {
                self.deliver(|cloud| machine::take_answer(cloud, answer.clone()))
            }
            Effect::StartExecution(run) => machine::start(self, &run).await?,
            Effect::StartRunner(start) => {
                self.reach(Service::Lambda).await?;
                if self.mishap(15) {
                    let outcome = Launched::Waits(plangate_run::job::Shortage::LambdaConcurrency);
                    return Ok(Some(Event::of_stage(
                        &start.launch.step.stage(),
                        StageEvent::Launched {
                            token: start.launch.digest(),
                            outcome,
                        },
                    )));
                }
                self.deliver(|cloud| runner::serve(cloud, start.launch.clone()));
            }
        }
        Ok(None)
    }

    fn leave_for_sweeper(&self, _: Down) {}
}
