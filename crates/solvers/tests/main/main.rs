//! The library's integration tests, as one program so that they link once.

#[cfg(feature = "save")]
mod corpus;
mod design;
mod full;
mod glm;
mod gradient;
mod groups;
mod layer;
mod panel;
mod reduced;
#[cfg(feature = "save")]
mod replay;
mod tables;
mod wide;
