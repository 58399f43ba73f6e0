//! The benchmark that `scripts/bench` runs. It alternates loadgate with a peer, and prints medians.

mod everyday;
mod floors;
mod harness;
mod jobs;
mod modelling;
mod mysql;
mod sales;
mod service;
mod trino;

use std::path::PathBuf;

use clap::Parser;

use self::harness::Harness;
use self::jobs::Job;

#[derive(Parser)]
struct Args {
    /// Run only the jobs whose names contain one of these words
    jobs: Vec<String>,
    #[arg(long, default_value_t = 5)]
    runs: usize,
    #[arg(long, default_value_t = 2_000_000)]
    rows: usize,
    /// An optimised loadgate
    #[arg(long)]
    binary: PathBuf,
    /// A database to wipe
    #[arg(long)]
    postgres: String,
    /// Where to write, on the disk that is to be measured
    #[arg(long)]
    folder: PathBuf,
    /// The port of `scripts/sshd`, which must have been started in FOLDER/sshd
    #[arg(long)]
    sftp_port: u16,
}

fn sorted(values: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    values
}

/// Runs a job and its peer in turn, and prints one row of the table.
fn run_job(job: &Job, harness: &Harness, runs: usize) {
    let mut ours = Vec::new();
    let mut peer_seconds = Vec::new();
    for _ in 0..runs {
        ours.push((job.ours)(harness));
        if let Some((_, peer)) = job.peer {
            peer_seconds.push(peer(harness).seconds);
        }
    }
    let middle = runs / 2;
    let seconds = sorted(ours.iter().map(|run| run.seconds))[middle];
    let peak_mb = ours.iter().map(|run| run.peak_bytes).max().unwrap_or(0) / 1_000_000;
    let comparison = match job.peer {
        Some((peer, _)) => {
            let theirs = sorted(peer_seconds.iter().copied())[middle];
            let pairs = ours.iter().zip(&peer_seconds);
            let ratios = sorted(pairs.map(|(ours, theirs)| ours.seconds / theirs));
            let range = format!("{:.2} to {:.2}", ratios[0], ratios[runs - 1]);
            format!("{peer} | {theirs:.2} | {:.2} | {range}", ratios[middle])
        }
        None => "| | |".to_owned(),
    };
    println!("| {} | {seconds:.3} | {peak_mb} | {comparison} |", job.name);
}

fn main() {
    let args = Args::parse();
    let harness = Harness {
        binary: args.binary,
        postgres: args.postgres,
        folder: args.folder,
        rows: args.rows,
        sftp_port: args.sftp_port,
        trino: Default::default(),
        mysql: Default::default(),
        mariadb: Default::default(),
    };
    println!("| job | seconds | peak MB | peer | its seconds | ratio | range |");
    println!("|---|--:|--:|---|--:|--:|---|");
    for job in jobs::all() {
        if args.jobs.is_empty() || args.jobs.iter().any(|word| job.name.contains(word)) {
            run_job(&job, &harness, args.runs);
        }
    }
}
