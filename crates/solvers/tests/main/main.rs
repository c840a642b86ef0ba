//! The library's integration tests, as one program so that they link once.

#[cfg(feature = "save")]
mod corpus;
mod design;
mod full;
mod glm;
mod gradient;
mod groups;
mod layer;
mod limits;
mod panel;
mod penalty;
mod reduced;
#[cfg(feature = "save")]
mod replay;
#[cfg(feature = "save")]
mod saved;
mod tables;
mod wide;
