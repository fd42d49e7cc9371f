//! A Rota node.
