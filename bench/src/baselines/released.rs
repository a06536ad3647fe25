//! The last release of Fanline, built from this repository's history.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use fanline_testbed::output;

const COMMIT: &str = "67962fc";

/// Returns its binary. It is kept in the `target` folder, so only the first call takes minutes.
pub fn build() -> Result<PathBuf> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let folder = root.join("target").join(format!("released-{COMMIT}"));
    let program = folder.join("target/release/fanline");
    if program.is_file() {
        return Ok(program);
    }
    std::fs::create_dir_all(&folder)?;
    let archive = folder.join("source.tar");
    output(Command::new("git").current_dir(&root).args(["archive", COMMIT, "-o"]).arg(&archive))
        .with_context(|| {
            format!("this clone lacks commit {COMMIT}; fetch it, or give --baseline")
        })?;
    output(Command::new("tar").current_dir(&folder).arg("-xf").arg(&archive))?;
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(&folder).args(["build", "--release", "--locked", "--target-dir", "target"]);
    ensure!(cargo.status()?.success(), "commit {COMMIT} does not build");
    Ok(program)
}
