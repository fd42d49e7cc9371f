//! What the engine needs of a signer that is somewhere else.
