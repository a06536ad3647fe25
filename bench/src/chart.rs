//! Draws comparisons as bars, in SVG.

use crate::report::figure;

const LABEL_WIDTH: f64 = 210.0;
const BAR_WIDTH: f64 = 400.0;
const ROW: f64 = 22.0;

/// The first bar is Fanline's.
pub struct Panel {
    pub title: &'static str,
    pub bars: Vec<(&'static str, f64)>,
}

/// Each panel has a linear scale of its own.
pub fn svg(panels: &[Panel]) -> String {
    let (mut shapes, mut y) = (Vec::new(), 0.0);
    for Panel { title, bars } in panels {
        y += ROW * 1.5;
        shapes.push(format!(r#"<text x="16" y="{y}" font-weight="bold">{title}</text>"#));
        let longest = bars.iter().map(|&(_, value)| value).fold(0.0, f64::max);
        for (index, &(label, value)) in bars.iter().enumerate() {
            y += ROW;
            let (width, top) = ((value / longest * BAR_WIDTH).ceil(), y - 13.0);
            let (end, value) = (LABEL_WIDTH + width + 6.0, figure(value));
            let colour = if index == 0 { "#1f6feb" } else { "#9aa4af" };
            shapes.extend([
                format!(r#"<text x="16" y="{y}">{label}</text>"#),
                format!(
                    r#"<rect x="{LABEL_WIDTH}" y="{top}" width="{width}" height="16" fill="{colour}"/>"#
                ),
                format!(r#"<text x="{end}" y="{y}">{value}</text>"#),
            ]);
        }
    }
    format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="700" height="{}" font-family="sans-serif" font-size="13">
<rect width="100%" height="100%" fill="white"/>
{}
</svg>
"#,
        y + ROW,
        shapes.join("\n")
    )
}
