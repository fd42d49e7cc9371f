//! Execution: feeding committed blocks to the application, and agreeing on what came of them.

mod barriers;
mod pace;
mod period;
mod results;
mod state;
#[cfg(test)]
mod tests;

pub(crate) use state::Execution;
