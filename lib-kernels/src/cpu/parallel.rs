//! Sharing a kernel's work with the current rayon pool.
//!
//! A training step is many kernels of a few microseconds each, and waking a rayon worker takes
//! longer than that. So the calling thread starts on the work itself, and workers that come to
//! help stay for a moment in case more follows. The caller never waits for a helper to arrive, so
//! it cannot deadlock, even inside a busy pool.
//!
//! Kernels cut their work into units by shapes alone, and a unit's result does not depend on which
//! thread runs it or on its neighbours. That is why the bits do not depend on the thread count.

#![allow(unsafe_code)]

use std::any::Any;
use std::cell::Cell;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Condvar, Mutex};
use std::time::{Duration, Instant};

use super::shared::Shared;
use crate::sync::lock;

/// How long a helper waits for the next job.
const PATIENCE: Duration = Duration::from_micros(200);

/// How long a caller spins for the tasks that helpers hold before it parks. Waking takes tens of
/// microseconds, which is little beside this.
const MAX_SPIN: Duration = Duration::from_millis(1);

/// How long a helper serves one caller, so that the pool's other work is never starved.
const SHIFT: Duration = Duration::from_millis(20);

static THREAD_LIMIT: AtomicUsize = AtomicUsize::new(usize::MAX);

thread_local! {
    /// True if nested parallelism is off, because the outer loop already fills every thread.
    static IS_SERIAL: Cell<bool> = const { Cell::new(false) };
}

/// Limits the threads that one operation or compiled call uses, counting the caller's, from now
/// on and in the whole process. Zero lifts the limit. Results do not change.
pub fn set_max_threads(threads: usize) {
    THREAD_LIMIT.store(if threads == 0 { usize::MAX } else { threads }, Relaxed);
}

/// The most threads that work begun on this thread would use.
#[doc(hidden)]
pub fn max_threads() -> usize {
    // Asking rayon would start its pool.
    let limit = THREAD_LIMIT.load(Relaxed);
    if limit == 1 || IS_SERIAL.get() { 1 } else { limit.min(rayon::current_num_threads()) }
}

/// Calls `work` on disjoint ranges that cover `0..units`, each of at least about `grain` units.
pub fn for_each_range(units: usize, grain: usize, work: impl Fn(Range<usize>) + Sync) {
    // Extra tasks even out slow cores, but repeat some preparation; only long kernels get many.
    let grains = units / grain.max(1);
    in_ranges(units, grains, grains / 64, &work);
}

/// Like `for_each_range`, for units that share no preparation.
pub fn for_each_short_range(units: usize, grain: usize, work: impl Fn(Range<usize>) + Sync) {
    let grains = units / grain.max(1);
    in_ranges(units, grains, grains, &work);
}

#[inline(never)]
fn in_ranges(units: usize, grains: usize, tasks: usize, work: &(dyn Fn(Range<usize>) + Sync)) {
    let threads = if grains < 2 { 1 } else { max_threads() };
    if threads == 1 {
        return if units > 0 {
            work(0..units)
        };
    }
    let tasks = tasks.clamp(2 * threads, 16 * threads).min(grains);
    let boundary = |task: usize| (task as u128 * units as u128 / tasks as u128) as usize;
    run(tasks, threads.min(tasks), &|task| work(boundary(task)..boundary(task + 1)));
}

/// Like `for_each_range`, giving each range its part of `output`. A unit is `unit_len` elements;
/// the last may be shorter.
pub fn for_each_chunk<T: Send>(
    output: &mut [T],
    unit_len: usize,
    grain: usize,
    work: impl Fn(Range<usize>, &mut [T]) + Sync,
) {
    let len = output.len();
    let output = Shared::new(output);
    for_each_range(len.div_ceil(unit_len.max(1)), grain, |units| {
        let elements = units.start * unit_len..len.min(units.end * unit_len);
        // SAFETY: the ranges of units are disjoint.
        work(units, unsafe { output.slice(elements) });
    });
}

/// Calls `work` on each item. Each is a task of its own, so they should be few and long.
pub fn for_each_item<T: Send>(items: &mut [T], work: impl Fn(&mut T) + Sync) {
    let (count, threads) = (items.len(), if items.len() < 2 { 1 } else { max_threads() });
    if threads == 1 {
        return items.iter_mut().for_each(work);
    }
    let items = Shared::new(items);
    run(count, threads.min(count), &|index| {
        IS_SERIAL.set(count >= threads);
        // SAFETY: each task runs once.
        work(unsafe { &mut items.slice(index..index + 1)[0] });
    });
}

/// One kernel's tasks.
struct Job {
    /// Dangles once every task has finished, and so is read only after claiming one.
    task: *const (dyn Fn(usize) + Sync),
    claimed: Box<[AtomicBool]>,
    unfinished: AtomicUsize,
    /// Whether the caller has parked, and how the last task wakes it.
    is_parked: Mutex<bool>,
    finished: Condvar,
    threads: usize,
    helpers_joined: AtomicUsize,
    /// All are kept until the end, since dropping one could panic.
    panics: Mutex<Vec<Box<dyn Any + Send>>>,
}

// SAFETY: `task` points to a `Sync` closure, and all other fields are `Send` and `Sync`.
unsafe impl Send for Job {}
// SAFETY: as above.
unsafe impl Sync for Job {}

impl Job {
    /// Runs unclaimed tasks, and never unwinds. Each seat has its own starting point, so that a
    /// thread tends to meet the data that the last kernel left in its cache.
    fn work(&self, seat: usize) {
        let count = self.claimed.len();
        let home = seat * count / self.threads;
        for index in (home..count).chain((0..home).rev()) {
            if self.claimed[index].load(Relaxed) || self.claimed[index].swap(true, Relaxed) {
                continue;
            }
            // SAFETY: this task is unfinished, so `run` has not returned and the closure lives.
            let task = unsafe { &*self.task };
            if let Err(payload) = catch_unwind(AssertUnwindSafe(|| task(index))) {
                lock(&self.panics).push(payload);
            }
            IS_SERIAL.set(false);
            if self.unfinished.fetch_sub(1, Release) == 1 && seat > 0 && *lock(&self.is_parked) {
                self.finished.notify_one();
            }
        }
    }

    /// Waits for the tasks that helpers are running.
    fn wait(&self) {
        let is_finished = || self.unfinished.load(Acquire) == 0;
        if is_finished() {
            return;
        }
        let start = Instant::now();
        spin_until(|| is_finished() || start.elapsed() >= MAX_SPIN);
        if !is_finished() {
            let mut is_parked = lock(&self.is_parked);
            *is_parked = true;
            drop(self.finished.wait_while(is_parked, |_| !is_finished()));
        }
    }
}

/// Completes a job when it is dropped, so that not even a panic lets the caller leave while a
/// helper has its closure.
struct Completion<'a>(&'a Job);

impl Drop for Completion<'_> {
    fn drop(&mut self) {
        self.0.work(0);
        self.0.wait();
    }
}

/// Where one calling thread posts its jobs.
struct Board {
    job: Mutex<Option<Arc<Job>>>,
    jobs_posted: AtomicUsize,
    helpers: AtomicUsize,
    /// True if the caller is one of the pool's workers, so the others are probably busy too.
    is_inside_pool: bool,
}

impl Board {
    fn new() -> Arc<Self> {
        let is_inside_pool = rayon::current_thread_index().is_some();
        Arc::new(Self {
            job: Mutex::new(None),
            jobs_posted: 0.into(),
            helpers: 0.into(),
            is_inside_pool,
        })
    }

    fn post(self: &Arc<Self>, job: &Arc<Job>) {
        *lock(&self.job) = Some(job.clone());
        self.jobs_posted.fetch_add(1, Release);
        while self.helpers.load(Acquire) + 1 < job.threads {
            self.helpers.fetch_add(1, AcqRel);
            let board = self.clone();
            rayon::spawn(move || board.help());
        }
    }

    fn help(&self) {
        let (arrival, mut seen) = (Instant::now(), 0);
        // In a busy pool a helper waits only as long as it has been useful. The caller itself may
        // pick this task up when it is done, and would wait for a job that only it can post.
        let mut patience = if self.is_inside_pool { Duration::ZERO } else { PATIENCE };
        while arrival.elapsed() < SHIFT {
            let idle_since = Instant::now();
            let has_news = || self.jobs_posted.load(Acquire) != seen;
            spin_until(|| has_news() || idle_since.elapsed() >= patience);
            if !has_news() {
                break;
            }
            seen = self.jobs_posted.load(Acquire);
            let (job, start) = (lock(&self.job).clone(), Instant::now());
            if let Some(job) = job {
                let seat = job.helpers_joined.fetch_add(1, Relaxed) + 1;
                if seat < job.threads {
                    job.work(seat);
                }
            }
            patience = PATIENCE.min(patience + start.elapsed());
        }
        self.helpers.fetch_sub(1, AcqRel);
    }
}

fn run(tasks: usize, threads: usize, task: &(dyn Fn(usize) + Sync)) {
    thread_local!(static BOARD: Arc<Board> = Board::new());
    // A thread that is shutting down has no board, and works alone.
    run_with(tasks, threads, task, |job| _ = BOARD.try_with(|board| board.post(job)));
}

/// `post` offers the job to helpers.
fn run_with(
    tasks: usize,
    threads: usize,
    task: &(dyn Fn(usize) + Sync),
    post: impl FnOnce(&Arc<Job>),
) {
    // SAFETY: only the lifetime changes, and `completion` outlasts every call of `task`.
    let task = unsafe {
        std::mem::transmute::<&(dyn Fn(usize) + Sync), *const (dyn Fn(usize) + Sync)>(task)
    };
    let job = Arc::new(Job {
        task,
        claimed: (0..tasks).map(|_| AtomicBool::new(false)).collect(),
        unfinished: AtomicUsize::new(tasks),
        is_parked: Mutex::new(false),
        finished: Condvar::new(),
        threads,
        helpers_joined: AtomicUsize::new(0),
        panics: Mutex::default(),
    });
    let completion = Completion(&job);
    post(&job);
    drop(completion);
    let first_panic = std::mem::take(&mut *lock(&job.panics)).into_iter().next();
    if let Some(payload) = first_panic {
        resume_unwind(payload);
    }
}

/// Yields now and then, in case the awaited thread needs this core.
fn spin_until(done: impl Fn() -> bool) {
    let mut spins = 0_u32;
    while !done() {
        spins = spins.wrapping_add(1);
        if spins.is_multiple_of(256) { std::thread::yield_now() } else { std::hint::spin_loop() }
    }
}

#[cfg(test)]
mod tests {
    use rayon::prelude::*;

    use super::*;

    fn counts_each_unit_once(units: usize) -> bool {
        let mut visits = vec![0_u8; units];
        for_each_chunk(&mut visits, 3, 1, |_, chunk| chunk.iter_mut().for_each(|n| *n += 1));
        visits.iter().all(|&n| n == 1)
    }

    #[test]
    fn callers_that_fill_the_pool_do_not_wait_for_helpers() {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(4).build().unwrap();
        assert!(pool.install(|| (0..2000).into_par_iter().all(counts_each_unit_once)));
    }

    #[test]
    fn a_panic_in_a_task_reaches_the_caller_and_the_next_job_runs() {
        let outcome = catch_unwind(|| for_each_range(64, 1, |units| assert!(!units.contains(&63))));
        assert!(outcome.is_err());
        assert!(counts_each_unit_once(1000));
    }

    /// Has a helper start on the last of three tasks, and hold it for a while. Meanwhile
    /// the caller meets a panic, in `after_post` or in `own_task`.
    fn assert_outlasts_helper(after_post: fn(), own_task: fn(usize)) {
        let [has_started, has_ended] = [false; 2].map(AtomicBool::new);
        let task = |index| {
            if index < 2 {
                return own_task(index);
            }
            has_started.store(true, Release);
            std::thread::sleep(Duration::from_millis(200));
            has_ended.store(true, Release);
        };
        std::thread::scope(|scope| {
            let post = |job: &Arc<Job>| {
                let job = job.clone();
                scope.spawn(move || job.work(2));
                spin_until(|| has_started.load(Acquire));
                after_post();
            };
            assert!(catch_unwind(AssertUnwindSafe(|| run_with(3, 3, &task, post))).is_err());
            assert!(has_ended.load(Acquire));
        });
    }

    #[test]
    fn a_caller_parks_while_a_helper_is_slow() {
        let (job, has_started) = (std::sync::OnceLock::<Arc<Job>>::new(), AtomicBool::new(false));
        // The helper's task ends only once the caller has parked.
        let task = |index| {
            if index == 1 {
                has_started.store(true, Release);
                spin_until(|| *lock(&job.wait().is_parked));
            }
        };
        std::thread::scope(|scope| {
            run_with(2, 2, &task, |posted| {
                let posted = job.get_or_init(|| posted.clone());
                scope.spawn(|| posted.work(1));
                spin_until(|| has_started.load(Acquire));
            });
        });
        assert_eq!(job.wait().unfinished.load(Acquire), 0);
    }

    #[test]
    fn a_panic_in_starting_helpers_waits_for_those_that_have_started() {
        assert_outlasts_helper(|| resume_unwind(Box::new("no more threads")), |_| {});
    }

    #[test]
    fn a_payload_that_panics_when_dropped_waits_for_the_helpers() {
        struct PanicsInDrop;
        impl Drop for PanicsInDrop {
            fn drop(&mut self) {
                resume_unwind(Box::new("dropped"));
            }
        }
        assert_outlasts_helper(
            || {},
            |index| resume_unwind(if index == 0 { Box::new(()) } else { Box::new(PanicsInDrop) }),
        );
    }
}
