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
    pub fn for_each<Task>(
        self,
        tasks: impl ExactSizeIterator<Item = Task> + Send,
        work: impl Fn(usize, Task) + Sync,
    ) {
        #[cfg(feature = "threads")]
        if tasks.len() > 1
            && self.count() > 1
            && let Some(pool) = pool::with_helpers(self.count() - 1)
        {
            let helpers = pool.current_num_threads().min(tasks.len() - 1);
            let queue = std::sync::Mutex::new(tasks.enumerate());
            let next = || queue.lock().ok()?.next();
            let drain = || std::iter::from_fn(next).for_each(|(index, task)| work(index, task));
            return pool.in_place_scope(|scope| {
                (0..helpers).for_each(|_| scope.spawn(|_| drain()));
                drain();
            });
        }
        tasks.enumerate().for_each(|(index, task)| work(index, task));
    }

    /// [`for_each`](Self::for_each) that returns the error of the earliest task to fail.
    pub fn try_for_each<Task>(
        self,
        tasks: impl ExactSizeIterator<Item = Task> + Send,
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
    use std::sync::{LazyLock, Mutex};

    use rayon::{ThreadPool, ThreadPoolBuilder};

    pub fn cores() -> usize {
        static CORES: LazyLock<usize> =
            LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
        *CORES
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
