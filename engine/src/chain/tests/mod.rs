mod epochs;
mod proofs;
mod standings;
mod tree;
mod validity;
