//! Ctrl-C, `SIGTERM` and `SIGHUP`: the program saves its model, and then ends by the signal.

use std::ffi::c_int;
use std::io;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::{flag, low_level};

static RECEIVED: LazyLock<Arc<AtomicUsize>> = LazyLock::new(Arc::default);
static IS_RELEASED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// From now on a signal sets `stop`, and only a second Ctrl-C ends the program at once.
pub fn catch(stop: &Arc<AtomicBool>) -> io::Result<()> {
    let is_second = Arc::new(AtomicBool::new(false));
    flag::register_conditional_default(SIGINT, Arc::clone(&is_second))?;
    flag::register(SIGINT, is_second)?;
    for signal in [SIGINT, SIGTERM].into_iter().chain(hangup()) {
        flag::register_conditional_default(signal, Arc::clone(&IS_RELEASED))?;
        flag::register_usize(signal, Arc::clone(&RECEIVED), signal as usize)?;
        flag::register(signal, Arc::clone(stop))?;
    }
    Ok(())
}

/// Lets a signal end the program at once again, since nothing is left to save.
pub fn release() {
    IS_RELEASED.store(true, Relaxed);
}

pub fn received() -> Option<c_int> {
    Some(RECEIVED.load(Relaxed) as c_int).filter(|&signal| signal != 0)
}

/// Ends by the signal, if one came. A shell's loop goes on after a mere exit status.
pub fn pass_on() {
    let Some(signal) = received() else { return };
    // A container's first process cannot be ended by a signal that it does not catch.
    if std::process::id() != 1 {
        let _ = low_level::emulate_default_handler(signal);
    }
    std::process::exit(128 + signal);
}

/// `SIGHUP`, unless `nohup` has asked for it to be ignored.
#[cfg(unix)]
#[expect(unsafe_code, reason = "no safe call reads a signal's action")]
fn hangup() -> Option<c_int> {
    // SAFETY: zeros are a valid `sigaction`, and with no new action the call only writes to it.
    let action = unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGHUP, std::ptr::null(), &mut action);
        action
    };
    (action.sa_sigaction != libc::SIG_IGN).then_some(libc::SIGHUP)
}

#[cfg(not(unix))]
fn hangup() -> Option<c_int> {
    None
}
