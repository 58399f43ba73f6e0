//! The `loadgate` command.

/// Blocks of rows are made on one thread and freed on another. The system's allocator then hands
/// their pages back and faults them in again, which costs a tenth of a load's time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    // Only the tests' build has failpoints, which the variable FAILPOINTS then sets.
    let _failpoints = fail::has_failpoints().then(fail::FailScenario::setup);
    loadgate::cli::main()
}
