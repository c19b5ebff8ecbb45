//! The `outgrow` command.

use std::process::ExitCode;

fn main() -> ExitCode {
    ExitCode::from(outgrow::run_command_line(std::env::args_os()))
}
