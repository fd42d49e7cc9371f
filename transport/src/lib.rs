//! QUIC between validators.
