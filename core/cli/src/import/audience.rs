//! Whom an import tells of its progress and its problems.

use std::fmt::Display;

use indicatif::{ProgressBar, ProgressDrawTarget};
use rosterd_admin::{Progress, Step};

#[derive(Clone)]
pub enum Audience {
    /// The person who runs the command.
    Terminal,
    /// Those who follow a task of the server.
    Task(Progress),
}

impl Audience {
    /// Makes `bar` the one that they see.
    pub fn show(&self, bar: ProgressBar) -> ProgressBar {
        if let Self::Task(progress) = self {
            bar.set_draw_target(ProgressDrawTarget::hidden());
            let bar = bar.clone();
            progress.follow(move || Step {
                name: bar.message(),
                done: bar.position(),
                total: bar.length(),
            });
        }
        bar
    }

    /// `bar` is the one that they see, which a terminal must hide meanwhile.
    pub fn warn(&self, bar: &ProgressBar, message: impl Display) {
        match self {
            Self::Terminal => bar.suspend(|| log::warn!("{message}")),
            Self::Task(progress) => progress.add_line(message.to_string()),
        }
    }

    /// Tells what has been done. For a task that has failed, nothing else would say so.
    pub fn tell(&self, message: impl Display) {
        match self {
            Self::Terminal => log::info!("{message}"),
            Self::Task(progress) => progress.add_line(message.to_string()),
        }
    }
}
