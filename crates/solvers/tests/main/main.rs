//! The library's integration tests, as one program so that they link once.

mod full;
mod gradient;
mod reduced;
mod tables;
mod wide;
