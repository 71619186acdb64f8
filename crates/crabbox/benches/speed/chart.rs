//! The chart: a line for each case, with a dot for each input's ratio to its peer, and a bar at the goal.

use std::error::Error;
use std::path::Path;

use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use crate::figures::Figure;
use crate::trees::Tree;

const WIDTH: i32 = 940;
const LINE: i32 = 16;
/// In pixels: the columns of cases and of peers, and the legend.
const CASES: i32 = 410;
const PEERS: i32 = 130;
const LEGEND: i32 = 56;
/// A ratio beyond the first or the last is drawn there, with its number.
const TICKS: [f64; 7] = [0.1, 0.2, 0.5, 1.0, 2.0, 5.0, 10.0];

const INK: RGBColor = RGBColor(31, 35, 40);
const STRIPE: RGBColor = RGBColor(243, 245, 247);
const GRID: RGBColor = RGBColor(208, 215, 222);
const MISSED: RGBColor = RGBColor(207, 34, 46);
/// For each of [`Tree::ALL`], and distinct to the colour-blind.
const COLOURS: [RGBColor; 6] = [
    RGBColor(86, 180, 233),
    RGBColor(0, 158, 115),
    RGBColor(0, 82, 165),
    RGBColor(230, 159, 0),
    RGBColor(204, 121, 167),
    RGBColor(110, 60, 20),
];

/// It has a background of its own, so it reads the same on a dark page.
pub fn draw(file: &Path, figures: &[Figure]) -> Result<(), Box<dyn Error>> {
    let mut cases: Vec<&Figure> = Vec::new();
    for figure in figures {
        if cases.iter().all(|first| first.case != figure.case) {
            cases.push(figure);
        }
    }
    let (count, ends) = (cases.len() as f64, (TICKS[0], TICKS[TICKS.len() - 1]));
    let page = SVGBackend::new(file, (WIDTH as u32, (LEGEND + LINE * (cases.len() as i32 + 3)) as u32));
    let page = page.into_drawing_area();
    page.fill(&WHITE)?;
    let chart = ChartBuilder::on(&page)
        .margin_left(CASES)
        .margin_right(PEERS)
        .margin_top(LEGEND + LINE)
        .margin_bottom(2 * LINE)
        .build_cartesian_2d((ends.0..ends.1).log_scale(), count..0.0)?;
    let at = |ratio: f64, line: f64| chart.backend_coord(&(ratio.clamp(ends.0, ends.1), line));
    let write = |text: &str, place: (i32, i32), side: HPos| {
        let style = ("sans-serif", 14).into_font().color(&INK).pos(Pos::new(side, VPos::Center));
        page.draw(&Text::new(text.replace('`', ""), place, style))
    };
    let dot = |place, tree: Tree| page.draw(&Circle::new(place, 4, COLOURS[tree as usize].filled()));
    let ring = |place| page.draw(&Circle::new(place, 7, MISSED.stroke_width(2)));
    let bar = |(x, y): (i32, i32)| page.draw(&Rectangle::new([(x - 1, y - 7), (x + 1, y + 7)], INK.filled()));

    for (line, first) in cases.iter().enumerate() {
        let (_, y) = at(1.0, line as f64 + 0.5);
        if line % 2 == 0 {
            page.draw(&Rectangle::new([(0, y - LINE / 2), (WIDTH, y + LINE / 2)], STRIPE.filled()))?;
        }
        write(&first.case, (CASES - 12, y), HPos::Right)?;
        write(&first.peer, (WIDTH - PEERS + 12, y), HPos::Left)?;
    }
    for tick in TICKS {
        let (top, bottom) = (at(tick, 0.0), at(tick, count));
        page.draw(&PathElement::new([top, bottom], if tick == 1.0 { INK.mix(0.6) } else { GRID.mix(1.0) }))?;
        write(&format!("{tick} ×"), (top.0, top.1 - 10), HPos::Center)?;
        write(&format!("{tick} ×"), (bottom.0, bottom.1 + 12), HPos::Center)?;
    }
    for figure in figures {
        let line = cases.iter().take_while(|first| first.case != figure.case).count() as f64 + 0.5;
        let ratio = figure.ms / figure.peer_ms;
        figure.goal.map_or(Ok(()), |goal| bar(at(goal, line)))?;
        let (x, y) = at(ratio, line);
        dot((x, y), figure.input)?;
        if ratio < ends.0 {
            write(&format!("{ratio:.2}"), (x + 9, y), HPos::Left)?;
        } else if ratio > ends.1 {
            write(&format!("{ratio:.0}"), (x - 9, y), HPos::Right)?;
        }
        if figure.goal.is_some_and(|goal| ratio > goal) {
            ring((x, y))?;
        }
    }

    write(
        "crabbox's time as a multiple of its peer's, which is named on the right. Left is faster.",
        (WIDTH / 2, 16),
        HPos::Center,
    )?;
    let key = |number: usize| (110 + 92 * number as i32, 38);
    for (number, name) in Tree::ALL.map(Tree::name).into_iter().chain(["goal", "missed"]).enumerate() {
        write(name, (key(number).0 + 12, key(number).1), HPos::Left)?;
    }
    Tree::ALL.into_iter().try_for_each(|tree| dot(key(tree as usize), tree))?;
    bar(key(Tree::ALL.len()))?;
    ring(key(Tree::ALL.len() + 1))?;
    Ok(page.present()?)
}
