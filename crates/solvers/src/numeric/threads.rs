//! The only place that starts threads.

use crate::{Error, Result};

const MOST_THREADS: usize = 1024;

/// How many threads a model may keep busy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Threads(usize);

impl Threads {
    /// `requested` threads, or one for each core if that is 0.
    pub fn new(requested: usize) -> Result<Self> {
        if requested != 1 && !cfg!(feature = "threads") {
            return Err(Error::option("threads", "needs the `threads` feature of the ksgd crate"));
        }
        if requested > MOST_THREADS {
            return Err(Error::option("threads", format!("must be at most {MOST_THREADS}")));
        }
        Ok(Self(requested))
    }

    /// A count that [`new`](Self::new) has accepted, perhaps in a build with other features.
    pub fn saved(requested: usize) -> Self {
        Self(requested)
    }

    #[cfg(feature = "save")]
    pub fn requested(self) -> usize {
        self.0
    }

    pub fn count(self) -> usize {
        #[cfg(feature = "threads")]
        if self.0 != 1 {
            // A model saved on a large machine must not flood a small one.
            return if self.0 == 0 { pool::cores() } else { self.0.min(pool::cores()) };
        }
        1
    }

    /// Calls `work` on every task with its index. To get the same result on any number of threads,
    /// cut the tasks by the size of the job and never by [`count`](Self::count).
    pub fn for_each<Task: Send>(
        self,
        tasks: impl ExactSizeIterator<Item = Task>,
        work: impl Fn(usize, Task) + Sync,
    ) {
        #[cfg(feature = "threads")]
        if tasks.len() > 1
            && self.count() > 1
            && let Some(pool) = pool::with_helpers(self.count() - 1)
        {
            return pool::share_out(pool, tasks, work);
        }
        tasks.enumerate().for_each(|(index, task)| work(index, task));
    }

    /// [`for_each`](Self::for_each) that returns the error of the earliest task to fail.
    pub fn try_for_each<Task: Send>(
        self,
        tasks: impl ExactSizeIterator<Item = Task>,
        work: impl Fn(usize, Task) -> Result<()> + Sync,
    ) -> Result<()> {
        let earliest = std::sync::Mutex::new((usize::MAX, Ok(())));
        self.for_each(tasks, |index, task| {
            if let Err(error) = work(index, task)
                && let Ok(mut earliest) = earliest.lock()
                && index < earliest.0
            {
                *earliest = (index, Err(error));
            }
        });
        earliest.into_inner().unwrap_or_else(std::sync::PoisonError::into_inner).1
    }
}

#[cfg(feature = "threads")]
mod pool {
    use std::collections::VecDeque;
    use std::sync::{LazyLock, Mutex};

    use rayon::{ThreadPool, ThreadPoolBuilder};

    pub fn cores() -> usize {
        static CORES: LazyLock<usize> =
            LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
        *CORES
    }

    /// Each thread has a run of the tasks, the same at every call, and then helps at the ends of the
    /// other runs. Cores need not share a cache, and state that moves between them at each row can
    /// make two threads slower than one.
    pub fn share_out<Task: Send>(
        pool: &ThreadPool,
        tasks: impl ExactSizeIterator<Item = Task>,
        work: impl Fn(usize, Task) + Sync,
    ) {
        let count = (pool.current_num_threads() + 1).min(tasks.len());
        let mut tasks = tasks.enumerate();
        let next_run = |left: usize| {
            let length = tasks.len().div_ceil(left);
            Mutex::new(tasks.by_ref().take(length).collect())
        };
        let runs: Vec<Mutex<VecDeque<_>>> = (1..=count).rev().map(next_run).collect();
        let drain = |own: usize| {
            for later in 0..count {
                let take = if later == 0 { VecDeque::pop_front } else { VecDeque::pop_back };
                let next = || take(&mut *runs[(own + later) % count].lock().ok()?);
                std::iter::from_fn(next).for_each(|(index, task)| work(index, task));
            }
        };
        pool.in_place_scope(|scope| {
            for _ in 1..count {
                scope.spawn(|_| drain(pool.current_thread_index().map_or(0, |index| index + 1)));
            }
            drain(0);
        });
    }

    /// The process's one pool of this size, or `None` if the system refuses the threads.
    pub fn with_helpers(count: usize) -> Option<&'static ThreadPool> {
        // The key holds the process id because a forked child inherits pools without their threads.
        static POOLS: Mutex<Vec<((u32, usize), &ThreadPool)>> = Mutex::new(Vec::new());
        let key = (std::process::id(), count);
        let mut pools = POOLS.lock().ok()?;
        if let Some(&(_, pool)) = pools.iter().find(|(other, _)| *other == key) {
            return Some(pool);
        }
        let pool = Box::leak(Box::new(ThreadPoolBuilder::new().num_threads(count).build().ok()?));
        pools.push((key, pool));
        Some(pool)
    }
}
