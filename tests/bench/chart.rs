//! The manual's charts. They are written to `target/tmp`, from where they can be copied to `docs`.

use plotters::{
    prelude::*,
    style::text_anchor::{HPos, Pos, VPos},
};

const OURS: RGBColor = RGBColor(31, 119, 180);
const THEIRS: RGBColor = RGBColor(214, 96, 39);
const THIRD: RGBColor = RGBColor(90, 90, 90);
const FONT: (&str, u32) = ("sans-serif", 15);

/// For each offered load: the work done, both as multiples of the capacity, and the p99 in milliseconds.
pub struct Curve {
    pub name: String,
    pub points: Vec<(f64, [f64; 2])>,
}

fn file(name: &str) -> String {
    format!("{}/{name}.svg", env!("CARGO_TARGET_TMPDIR"))
}

/// A bar for each comparison, from 1 to how many times as fast as its peer rosterd was.
pub fn speeds(rows: &[(String, f64)]) {
    let (file, count) = (file("speed"), rows.len() as f64);
    let page = SVGBackend::new(&file, (990, 60 + 22 * rows.len() as u32)).into_drawing_area();
    page.fill(&WHITE).unwrap();
    let (names, bars) = page.split_horizontally(560);
    let mut chart = ChartBuilder::on(&bars)
        .x_label_area_size(44)
        .build_cartesian_2d((0.2..300.0).log_scale(), 0.0..count)
        .unwrap();
    let mut mesh = chart.configure_mesh();
    mesh.disable_y_mesh().light_line_style(WHITE).label_style(FONT);
    mesh.x_label_formatter(&|times| format!("{times}x"))
        .x_desc("rosterd's speed, as a multiple of the peer's")
        .draw()
        .unwrap();
    let text = |side| TextStyle::from(FONT.into_font()).pos(Pos::new(side, VPos::Center));
    for (row, (name, times)) in rows.iter().enumerate() {
        let (middle, colour) = (count - row as f64 - 0.5, if *times < 1.0 { THEIRS } else { OURS });
        let bar = Rectangle::new([(1.0, middle - 0.35), (*times, middle + 0.35)], colour.filled());
        let figure =
            Text::new(format!("{times:.2}"), (times.max(1.0) * 1.08, middle), text(HPos::Left));
        chart.draw_series([bar.into_dyn(), figure.into_dyn()]).unwrap();
        names
            .draw_text(name, &text(HPos::Right), (555, chart.backend_coord(&(1.0, middle)).1))
            .unwrap();
    }
}

pub fn overload(curves: &[Curve]) {
    let file = file("overload");
    let page = SVGBackend::new(&file, (900, 340)).into_drawing_area();
    page.fill(&WHITE).unwrap();
    let titles = ["served, as a multiple of the capacity", "p99 of what was served, in ms"];
    for (panel, area) in page.split_evenly((1, 2)).iter().enumerate() {
        let figures = curves.iter().flat_map(|curve| &curve.points).map(|point| point.1[panel]);
        let mut chart = ChartBuilder::on(area)
            .margin(12)
            .caption(titles[panel], FONT)
            .x_label_area_size(44)
            .y_label_area_size(48)
            .build_cartesian_2d(0.0..10.0, 0.0..figures.fold(0.0, f64::max) * 1.1)
            .unwrap();
        let mut mesh = chart.configure_mesh();
        mesh.light_line_style(WHITE).label_style(FONT).x_labels(6).y_labels(7);
        mesh.x_desc("offered, as a multiple of the capacity").draw().unwrap();
        for (curve, colour) in curves.iter().zip([OURS, THEIRS, THIRD]) {
            let points = curve.points.iter().map(|(load, figures)| (*load, figures[panel]));
            let line =
                chart.draw_series(LineSeries::new(points, colour.stroke_width(2)).point_size(3));
            let key = move |(x, y)| PathElement::new([(x, y), (x + 18, y)], colour.stroke_width(2));
            line.unwrap().label(&curve.name).legend(key);
        }
        if panel == 0 {
            let mut legend = chart.configure_series_labels();
            legend.position(SeriesLabelPosition::LowerRight).label_font(FONT).draw().unwrap();
        }
    }
}
