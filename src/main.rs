//! The `loadgate` command.

fn main() -> std::process::ExitCode {
    loadgate::cli::main()
}
