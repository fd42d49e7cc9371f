mod fetch;
mod snapshots;
