//! Far, lossy and thin links between nodes on one machine, for benchmarks and tests.
//!
//! A [`Relay`] has one loopback port for each node. Every node dials the others at those ports, in
//! place of their own addresses. It needs the `relay` feature, and no privileges.
//!
//! ```
//! use std::time::Duration;
//!
//! use rota_transport::relay::{Conditions, Relay};
//!
//! let nodes = ["127.0.0.1:7000".parse()?, "127.0.0.1:7001".parse()?];
//! let far = Conditions { delay: Duration::from_millis(50), loss: 0.01, ..Conditions::default() };
//! let relay = Relay::start(&nodes, |_from, _to| far)?;
//! println!("reach the second node at {}", relay.address(1));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod forward;
mod handle;
pub(crate) mod link;

pub use handle::{Relay, Traffic};
pub use link::Conditions;
