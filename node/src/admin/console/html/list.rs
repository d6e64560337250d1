//! Long lists: one page of their rows, and the means to reach the others.

use maud::{Markup, html};

use crate::admin::console::link::Link;
use crate::admin::console::problem::Problem;
use crate::limits::CONSOLE_ROWS;

pub struct Paged<T> {
    pub rows: Vec<T>,
    /// To go under the table.
    pub pager: Markup,
}

impl<T> Paged<T> {
    /// `field` has the page's number, from 1. The list may have shrunk since a link to it was made,
    /// so a page beyond the end is the last.
    pub fn new(all: Vec<T>, link: &Link, field: &str) -> Result<Paged<T>, Problem> {
        let total = all.len();
        let last = total.div_ceil(CONSOLE_ROWS).max(1);
        let page = (link.fields.number(field)?.unwrap_or(1) as usize).clamp(1, last);
        let skipped = (page - 1) * CONSOLE_ROWS;
        let rows = Vec::from_iter(all.into_iter().skip(skipped).take(CONSOLE_ROWS));
        let to = |other: usize| (other != page).then(|| link.with(field, other));
        let pager = html! {
            @if total == 0 {
                p.empty { "There are none." }
            } @else if last > 1 {
                nav.pager aria-label="Pages" {
                    span.quiet { (skipped + 1) "–" (skipped + rows.len()) " of " (total) }
                    (step("First", to(1)))
                    (step("Previous", to((page - 1).max(1))))
                    (step("Next", to((page + 1).min(last))))
                    (step("Last", to(last)))
                }
            }
        };
        Ok(Paged { rows, pager })
    }
}

/// A button of a pager, which is greyed if it leads nowhere.
pub fn step(label: &str, link: Option<Link>) -> Markup {
    match link {
        Some(link) => html! { a.button href=(link) { (label) } },
        None => html! { span.button.off { (label) } },
    }
}

/// Keeps the rows whose names have the filter in them, in any letter case.
pub fn retain_matching<T>(rows: &mut Vec<T>, link: &Link, name: impl Fn(&T) -> String) {
    let wanted = link.fields.text("filter").trim().to_lowercase();
    if !wanted.is_empty() {
        rows.retain(|row| name(row).to_lowercase().contains(wanted.as_str()));
    }
}

/// `more` are further inputs, such as the hidden one that names what the page is about.
pub fn filter_form(link: &Link, placeholder: &str, more: &Markup) -> Markup {
    html! {
        form.tools action=(Link::to(link.page)) {
            input type="search" name="filter" value=(link.fields.text("filter"))
                placeholder=(placeholder) aria-label=(placeholder);
            (more)
            button { "Filter" }
        }
    }
}
