//! Partitions, power cuts and failing disks. These tests need Linux, root, iproute2, nftables,
//! e2fsprogs and mount, so they run only when asked for:
//!
//! ```sh
//! cargo test -p rota-integration-tests --test privileged -- --ignored
//! ```

mod bad_disks;
mod disk;
mod mounted_secrets;
mod network;
mod partitions;
mod power_cuts;
mod system;

use rota_integration_tests::Setup;

const ROTA: Setup = Setup(env!("CARGO_BIN_EXE_rota-under-test"));
