//! Checkpoints across processes, crashes, damage and versions.

mod crashes;
mod damage;
mod version_1;
