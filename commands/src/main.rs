//! The `rota` binary.

fn main() -> std::process::ExitCode {
    rota::cli::main()
}
