//! What the state makes of false and hostile input.
