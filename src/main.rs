//! The `loadgate` command.

fn main() -> std::process::ExitCode {
    // Only the tests' build has failpoints, which the variable FAILPOINTS then sets.
    let _failpoints = fail::has_failpoints().then(fail::FailScenario::setup);
    loadgate::cli::main()
}
