//! `rota signer`.
