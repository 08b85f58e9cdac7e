//! Runs futures in the order of a clock that only they move.

use std::{
    collections::BTreeMap,
    future::poll_fn,
    pin::Pin,
    sync::Mutex,
    task::{Context, Poll, Waker},
};

pub const SECOND: u64 = 1000;
pub const MINUTE: u64 = 60 * SECOND;

pub type Process = Pin<Box<dyn Future<Output = ()> + Send>>;

#[derive(Default)]
pub struct Scheduler(Mutex<Inner>);

#[derive(Default)]
struct Inner {
    /// In milliseconds.
    now: u64,
    spawned: usize,
    running: usize,
    wakes_at: u64,
    /// By when they wake, and their number.
    sleeping: BTreeMap<(u64, usize), Process>,
}

impl Scheduler {
    pub fn now(&self) -> u64 {
        self.0.lock().unwrap().now
    }

    /// The number of the process that is running.
    pub fn current(&self) -> usize {
        self.0.lock().unwrap().running
    }

    pub fn spawn(&self, process: impl Future<Output = ()> + Send + 'static) {
        let mut inner = self.0.lock().unwrap();
        inner.spawned += 1;
        let key = (inner.now, inner.spawned);
        inner.sleeping.insert(key, Box::pin(process));
    }

    /// It ends early if the process is [woken](Self::wake).
    pub async fn sleep(&self, milliseconds: u64) {
        let mut has_slept = false;
        poll_fn(|_| {
            if std::mem::replace(&mut has_slept, true) {
                return Poll::Ready(());
            }
            let mut inner = self.0.lock().unwrap();
            inner.wakes_at = inner.now + milliseconds;
            Poll::Pending
        })
        .await
    }

    pub fn wake(&self, process: usize) {
        let mut inner = self.0.lock().unwrap();
        let Some(key) = inner
            .sleeping
            .keys()
            .find(|(_, number)| *number == process)
            .copied()
        else {
            return;
        };
        let (now, sleeper) = (inner.now, inner.sleeping.remove(&key).unwrap());
        inner.sleeping.insert((now, process), sleeper);
    }

    /// Lets the next process go on until it sleeps. Returns false if none is left.
    pub fn step(&self) -> bool {
        let mut inner = self.0.lock().unwrap();
        let Some(((at, number), mut process)) = inner.sleeping.pop_first() else {
            return false;
        };
        inner.now = at;
        inner.running = number;
        drop(inner);
        if process
            .as_mut()
            .poll(&mut Context::from_waker(Waker::noop()))
            .is_pending()
        {
            let mut inner = self.0.lock().unwrap();
            let key = (inner.wakes_at, number);
            inner.sleeping.insert(key, process);
        }
        true
    }
}
