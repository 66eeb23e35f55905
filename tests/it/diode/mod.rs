//! `send` and `receive`, between network namespaces with the return direction dropped.

mod bounds;
mod faults;
mod operating;
mod resuming;
mod rig;
