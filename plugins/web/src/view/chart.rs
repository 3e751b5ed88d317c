//! Pictures that are drawn as SVG: line charts and QR codes.

use std::fmt::Write;

use askama::Template;
use qrcode::Color;
use rosterd_plugin::{Error, Result};

use super::count;

const WIDTH: f64 = 600.0;
const HEIGHT: f64 = 120.0;

#[derive(Template)]
#[template(path = "chart.html")]
pub struct Chart {
    title: &'static str,
    /// How long ago its left end was.
    span: String,
    top: String,
    lines: Vec<Line>,
}

struct Line {
    name: &'static str,
    latest: String,
    points: String,
}

impl Chart {
    /// Each series has a name, and its values at even steps with the oldest first.
    pub fn new(title: &'static str, span: String, series: &[(&'static str, Vec<u64>)]) -> Self {
        let highest = series.iter().flat_map(|(_, values)| values).max();
        let top = highest.copied().unwrap_or_default().max(1);
        let line = |(name, values): &(&'static str, Vec<u64>)| {
            let step = WIDTH / values.len().saturating_sub(1).max(1) as f64;
            let mut points = String::new();
            for (position, value) in values.iter().enumerate() {
                let y = HEIGHT - HEIGHT * *value as f64 / top as f64;
                _ = write!(points, "{:.1},{y:.1} ", position as f64 * step);
            }
            Line { name, latest: count(values.last().copied().unwrap_or_default()), points }
        };
        Self { title, span, top: count(top), lines: series.iter().map(line).collect() }
    }
}

#[derive(Template)]
#[template(path = "qr_code.html")]
pub struct QrCode {
    width: usize,
    /// The dark squares, as an SVG path.
    squares: String,
}

impl QrCode {
    pub fn new(text: &str) -> Result<Self> {
        let code = qrcode::QrCode::new(text).map_err(Error::invalid)?;
        let width = code.width();
        let mut squares = String::new();
        for (position, color) in code.into_colors().into_iter().enumerate() {
            if color == Color::Dark {
                _ = write!(squares, "M{} {}h1v1h-1z", position % width, position / width);
            }
        }
        Ok(Self { width, squares })
    }
}
