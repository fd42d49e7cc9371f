//! Committees of real processes on loopback. These tests need Linux, and no privileges.

mod bad_links;
mod bad_members;
mod clients;
mod damaged_state;
mod disasters;
mod epochs;
mod fixtures;
mod full_disk;
mod linearizability;
mod lost_disks;
mod peers;
mod restarts;
mod rotation;
mod signers;
mod soak;
mod strangers;
mod suspension;

use rota_integration_tests::Setup;

const ROTA: Setup = Setup(env!("CARGO_BIN_EXE_rota-under-test"));

const MIB: usize = 1 << 20;
